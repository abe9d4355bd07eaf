//! The end of a run: every node must get things done again, come to rest, and have kept what it acknowledged.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures_util::future::join_all;
use mesh_core::codec;
use mesh_core::ids::ClaimId;
use mesh_proto::{BoardReply, BoardRequest, EventsRequest};

use super::checks::numbers::Reserved;
use super::checks::{Broken, Promise};
use super::connection::Reply;
use super::faults;
use super::load::{Agent, SESSIONS, onlooker};
use super::machine::{Machine, machine_named};
use super::operator::all_tasks;
use super::world::World;
use crate::reply_stream::ReplyStream;

/// Longer than the longest TTL of the load, which a recovery waits out.
const AT_REST_WITHIN_MS: u64 = 25_000;
const RESTARTS_AFTER_MS: u64 = 10_000;
const ROUND_MS: u64 = 250;

pub async fn judge(world: &Rc<World>, agents: &[Agent]) {
    join_all(agents.iter().step_by(SESSIONS.len()).map(|agent| show_progress(world, agent))).await;

    let deadline = world.now() + AT_REST_WITHIN_MS;
    let mut restarts_at = Some(world.now() + RESTARTS_AFTER_MS);
    loop {
        if restarts_at.take_if(|due| world.now() > *due).is_some() {
            restart_nodes_behind_old_copies(world).await;
        }
        match check_at_rest(world, agents).await {
            Ok(()) => break,
            Err(broken) if world.now() > deadline => world.fail(broken),
            Err(_) => {}
        }
        world.sleep(ROUND_MS).await;
    }
    world.require(check_nothing_lost(world).await);
}

async fn show_progress(world: &World, agent: &Agent) {
    let deadline = world.now() + AT_REST_WITHIN_MS;
    loop {
        agent.resume_if_dead().await;
        let claimed = agent.claim_fresh_seat().await;
        if claimed == Ok("granted") && agent.take_number().await.is_ok() {
            return;
        }
        world.require(Promise::Progress.require(world.now() < deadline, || format!("a free seat: {claimed:?}")));
        world.sleep(4 * ROUND_MS).await;
    }
}

/// The remedy of `docs/recovery.md` for a node that awaits records which a folder lost when it was put back.
async fn restart_nodes_behind_old_copies(world: &World) {
    for machine in &world.machines {
        let Ok(board) = board_of(machine).await else { continue };
        let was_put_back = |name: &str| world.history.borrow().put_back.contains(&machine_named(name));
        if board.nodes.iter().any(|member| member.state == "syncing" && was_put_back(&member.name)) {
            world.count("restart behind an old copy");
            faults::shut_down(world, machine);
        }
    }
}

fn answered<T>(reply: Reply<T>) -> Result<T, Broken> {
    reply.map_err(|failure| Promise::Progress.broken(format!("{failure:?}")))
}

/// What may take a while to come true.
async fn check_at_rest(world: &World, agents: &[Agent]) -> Result<(), Broken> {
    check_claims_have_ended(world)?;
    check_mail_was_read(world, agents).await?;

    let boards = join_all(world.machines.iter().map(board_of)).await;
    let boards = boards.into_iter().map(answered).collect::<Result<Vec<_>, _>>()?;
    for (machine, board) in boards.iter().enumerate() {
        let in_doubt = board.claims.iter().find(|claim| matches!(&*claim.state, "uncertain" | "revoking" | "waiting"));
        let describe = || format!("n{machine} has the gaps {:?}, and {in_doubt:?} in doubt", board.gaps);
        Promise::Progress.require(board.complete && in_doubt.is_none(), describe)?;
        Promise::Progress.require(claim_ids(board) == claim_ids(&boards[0]), || {
            format!("n{machine} lists {:?}, and n0 {:?}", claim_ids(board), claim_ids(&boards[0]))
        })?;
    }

    let ledgers: Vec<_> = world.machines.iter().filter_map(Machine::ledger).collect();
    let are_level = ledgers.iter().all(|ledger| ledger.applied() == ledgers[0].applied());
    Promise::Progress.require(are_level, || "some ledger is behind".into())?;
    let first = codec::encode(&*ledgers[0]);
    Promise::OneLedger
        .require(ledgers.iter().all(|ledger| codec::encode(&**ledger) == first), || "at the end".into())?;
    Ok(())
}

fn check_claims_have_ended(world: &World) -> Result<(), Broken> {
    for machine in &world.machines {
        let Some((me, ledger)) = machine.inside(|inside| (inside.me(), inside.ledger())) else { continue };
        let reports = machine.look(|node| node.landings.report_count());
        Promise::ReportsEnd.require(reports == Some(0), || format!("n{} has {reports:?}", machine.index))?;
        for grant in ledger.grants().of_node(&me) {
            let claim = &grant.claim;
            let is_dead = claim.process.is_some_and(|process| !machine.processes.is_running(process.pid));
            Promise::DeadProcessLosesClaim.require(!is_dead, || format!("{grant:?}"))?;
            if grant.is_granted() && claim.run.is_none() {
                world.history.borrow().check_is_wanted(claim)?;
            }
        }
    }
    Ok(())
}

async fn check_mail_was_read(world: &World, agents: &[Agent]) -> Result<(), Broken> {
    let first_unread = || {
        let history = world.history.borrow();
        let must_arrive = |machines: &[usize; 2]| machines.iter().all(|machine| !history.put_back.contains(machine));
        history.unread.iter().find(|(_, machines)| must_arrive(machines)).map(|unread| format!("message {unread:?}"))
    };
    if first_unread().is_some() {
        join_all(agents.iter().map(Agent::read_inbox)).await;
    }
    first_unread().map_or(Ok(()), |unread| Err(Promise::NothingLost.broken(unread)))
}

async fn check_nothing_lost(world: &World) -> Result<(), Broken> {
    let board = &answered(board_of(&world.machines[0]).await)?;
    let tasks = answered(all_tasks(&world.machines[0]).await)?;
    let reserved: Reserved =
        board.numbers.iter().map(|held| (held.number.parse().unwrap(), held.why.parse().unwrap())).collect();
    let mut reported = BTreeSet::new();
    for machine in &world.machines {
        reported.append(&mut answered(repeats_reported_by(machine).await)?);
    }
    reported.iter().for_each(|_| world.count("repeated number reported"));

    let history = world.history.borrow();
    history.check_none_ended_early()?;
    history.check_no_claim_lost(&claim_ids(board), |asked| {
        world.machines[asked.machine].processes.is_running(asked.pid)
    })?;
    history.check_no_number_lost(&reserved, &reported)?;
    history.check_no_task_lost(&tasks)?;
    if world.setup.has_fixed_members() {
        history.check_linearizable(&reserved)?;
    }
    Ok(())
}

fn claim_ids(board: &BoardReply) -> Vec<ClaimId> {
    let ids: BTreeSet<_> = board.claims.iter().filter_map(|claim| ClaimId::parse(&claim.id)).collect();
    ids.into_iter().collect()
}

async fn board_of(machine: &Machine) -> Reply<BoardReply> {
    let request = BoardRequest { caller: Some(onlooker()), ..BoardRequest::default() };
    machine.ask(|node| async move { node.queries.board(request).await }).await
}

async fn repeats_reported_by(machine: &Machine) -> Reply<BTreeSet<u64>> {
    let reading = machine.ask(|node| async move {
        let (replies, mut events) = ReplyStream::<mesh_proto::Event>::new();
        let mut numbers = BTreeSet::new();
        let collecting = async {
            while let Some(Ok(event)) = events.recv().await {
                numbers.extend(event.subject.parse::<u64>().ok().filter(|_| event.kind == "number_clash"));
            }
        };
        tokio::join!(node.queries.events(EventsRequest::default(), replies), collecting).0?;
        Ok(numbers)
    });
    reading.await
}
