//! Random faults and operations under random load, then mending, and the verdict.

use std::cell::Cell;
use std::ops::Range;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::checks::Broken;
use super::checks::claims::Asked;
use super::checks::numbers::NumberAsked;
use super::faults::{self, Fault};
use super::load::{Agent, gate, landing};
use super::operator::Operator;
use super::setup::Setup;
use super::verdict;
use super::world::{Counts, World};

const TROUBLE_FOR_MS: u64 = 20_000;
const QUICK_BATCH: Range<u64> = 0..12;
const ENOUGH_TO_COVER: u64 = 200;

/// What the seeds must bring about, beside every kind of fault.
const COVERED: &[&str] = &[
    "request Claim: granted",
    "request Claim: refused",
    "request Claim: no answer",
    "request Claim: no_leader",
    "request LongClaim: granted",
    "request FreshClaim: granted",
    "request Wait: granted from the queue",
    "request Announce: granted",
    "request Release: done",
    "request Release: pending",
    "request Force: done",
    "request Transfer: done",
    "request Run: done",
    "request Run: stopped",
    "request Run: killed",
    "request Run: orphaned",
    "request FrozenRun: frozen",
    "request Number: done",
    "request AddTask: done",
    "request TakeTask: done",
    "request DropTask: done",
    "request CloseTask: done",
    "request Send: done",
    "request ReadInbox: done",
    "request Die: done",
    "session resumed",
    "landing: landed",
    "landing: landed with no second check",
    "landing: check failed",
    "landing: killed",
    "landing started again",
    "operation ToggleAnchor: done",
    "operation Upgrade: done",
    "operation Join: done",
    "operation Leave: done",
    "operation ForceLeave: done",
    "operation Remove: done",
    "operation PutBack: done",
    "operation Recover: done",
    "operation Restore: done",
    "operation Supersede: done",
    "repeated number reported",
    "event claim_lapsed",
    "event claim_regained",
    "event claim_lost",
    "event voters_changed",
    "event level_raised",
];

/// Everything that a run showed.
#[derive(PartialEq)]
pub struct Trace {
    claims: Vec<Asked>,
    numbers: Vec<NumberAsked>,
    counts: Counts,
}

pub fn simulate(seed: u64, adjust: impl FnOnce(&mut Setup)) -> Result<Trace, Broken> {
    fastrand::seed(seed);
    let mut setup = Setup::draw(seed);
    adjust(&mut setup);

    World::run(setup, async |world| {
        let mut operator = Operator::form_mesh(&world).await;
        let agents = Agent::all(&world);
        suffer(&world, &mut operator, &agents).await;
        operator.mend().await;
        verdict::judge(&world, &agents).await;
        trace_of(&world)
    })
}

/// Returns once every fault is over, and every request has ended.
async fn suffer(world: &Rc<World>, operator: &mut Operator, agents: &[Agent]) {
    let until = world.now() + TROUBLE_FOR_MS;
    world.spawn(async move |world| faults::keep_striking(world, until).await);
    world.spawn(async |world| {
        world.sleep(TROUBLE_FOR_MS).await;
        world.is_ending.set(true);
    });

    // `join_all` polls in a fixed order only a short list whose length it knows, and a seed must replay.
    let workers: Vec<_> = (0..world.setup.workers_per_session).flat_map(|_| agents).map(Agent::work).collect();
    let gates = world.indexes().filter(|_| world.setup.has_fixed_members()).map(|index| gate::keep_using(world, index));
    let landers = world.indexes().filter(|_| world.setup.has_landers).map(|index| landing::keep_landing(world, index));
    let finished = Cell::new(false);
    let working = async {
        tokio::join!(join_all(workers), join_all(gates), join_all(landers), operator.work());
        finished.set(true);
    };
    let watching = async {
        world.sleep(TROUBLE_FOR_MS).await;
        world.until("every request has ended", || finished.get()).await;
    };
    tokio::join!(working, watching);
    world.require(world.history.borrow().check_none_ended_early());
}

fn trace_of(world: &World) -> Trace {
    let ledger = world.machines[0].ledger().unwrap();
    ledger.events_after(0).1.for_each(|event| world.count(format_args!("event {}", event.kind)));

    let mut counts = world.counts.take();
    counts.insert("total packets".into(), world.wires.borrow().packets_sent);
    counts.insert("total simulated ms".into(), world.now());
    counts.insert("total times held".into(), world.holders.borrow().ever.len() as u64);
    let history = world.history.borrow();
    Trace { claims: history.claims.asked.clone(), numbers: history.numbers.clone(), counts }
}

pub fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SIM_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("SIM_SEEDS is one seed, or a range such as 0..100");
    Some(text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to)))
}

/// Runs `seeds` on every processor. Returns the sums of their counts, and the seeds that failed.
fn simulate_all(seeds: Range<u64>) -> (Counts, Vec<u64>) {
    let next = AtomicU64::new(seeds.start);
    let totals = Mutex::new(Counts::new());
    let failed = Mutex::new(Vec::new());

    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds.end) {
            match catch_unwind(|| simulate(seed, |_| {})) {
                Ok(Ok(trace)) => {
                    trace.counts.into_iter().for_each(|(what, count)| *totals.lock().entry(what).or_default() += count);
                    continue;
                }
                Ok(Err(Broken { promise, detail })) => println!("seed {seed} breaks {promise:?}: {detail}"),
                Err(_) => println!("seed {seed} panics"),
            }
            failed.lock().push(seed);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    (totals.into_inner(), failed.into_inner())
}

/// The kinds of request, fault and operation that `totals` lack.
fn uncovered(totals: &Counts) -> Vec<String> {
    let faults = Fault::USUAL.iter().map(|fault| format!("fault {fault:?}"));
    let wanted = COVERED.iter().map(ToString::to_string).chain(faults);
    wanted.filter(|what| !totals.contains_key(what)).collect()
}

#[test]
fn the_promises_hold() {
    let mut seeds = chosen_seeds().unwrap_or(QUICK_BATCH);
    let (mut totals, mut failed) = simulate_all(seeds.clone());

    // Any change to the node shuffles every run, so the quick batch grows until it has seen the rare kinds too.
    while chosen_seeds().is_none() && !uncovered(&totals).is_empty() && seeds.end < ENOUGH_TO_COVER {
        let (counts, failures) = simulate_all(seeds.end..seeds.end + 4);
        counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
        failed.extend(failures);
        seeds.end += 4;
    }

    totals.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    println!("seeds {seeds:?}: {} failed", failed.len());
    assert!(failed.is_empty(), "seeds {failed:?} failed; replay one with SIM_SEEDS={} SIM_TRACE=1", failed[0]);
    if seeds.end - seeds.start >= ENOUGH_TO_COVER {
        assert_eq!(uncovered(&totals), [""; 0], "these never came about");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| simulate(seed, |_| {}).unwrap();
    let first = trace(4);
    assert!(first != trace(2));
    assert!(first == trace(4));
}
