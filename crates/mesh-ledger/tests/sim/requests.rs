//! What clients ask for.

use std::time::Duration;

use mesh_core::claim::{Claim, Owner, Targets};
use mesh_core::ids::ClaimId;
use mesh_core::ledger::{Ask, Command, Counter, Ledger, NumberRequest};
use mesh_core::session::{Place, SessionId};
use mesh_core::target::{NoCheckout, Target};
use mesh_core::time::WallTime;

use crate::network::node_id;

const REPO: &str = "repo";
const SERIES: &str = "adr";

pub fn owner(node: usize, session: &str) -> Owner {
    let session = SessionId { node: node_id(node), name: session.into() };
    Owner { session, place: Place { repo: REPO.into(), ..Place::default() }, whole_checkout: false }
}

pub fn targets(paths: &[&str], seats: &[&str]) -> Targets {
    let paths = Target::parse_all(paths, &NoCheckout).expect("the paths are valid");
    Targets { seats: seats.iter().map(|seat| (*seat).into()).collect(), ..Targets::of_paths(REPO.into(), paths) }
}

pub fn ask(owner: Owner, targets: Targets, ttl: Duration) -> Ask {
    let claim = Claim {
        id: ClaimId::from_random(fastrand::u64(..)),
        owner,
        targets,
        intent: String::new(),
        since: WallTime::default(),
        scope: false,
        process: None,
        ends_at: None,
        run: None,
        inside: Vec::new(),
    };
    Ask::at_once(claim, ttl)
}

pub fn next_number(node: usize, why: String) -> Command {
    let (series, owner) = (SERIES.into(), owner(node, "numbers"));
    let request = NumberRequest { series, owner, why, width: 4, from: 1, to: u64::MAX, count: 1, exact: false };
    Command::Reserve(Box::new(request))
}

pub fn counter(ledger: &Ledger) -> Option<&Counter> {
    ledger.numbers().counter(REPO, &SERIES.into())
}
