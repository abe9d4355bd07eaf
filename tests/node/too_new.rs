//! A ledger that holds an entry of a later meshctl.

use std::sync::Arc;

use mesh_core::claim::Claim;
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Command, Sealed};
use mesh_core::target::Target;
use mesh_core::time::{Moment, WallTime};
use mesh_core::voters::Presence;
use mesh_core::{lease, level};
use mesh_ledger::{CallError, CallStream, Options, RedbDisk, Replicated, Surroundings, Transport};

use crate::support::*;

/// The world of a ledger that runs alone, inside the test.
struct Nobody;

#[tonic::async_trait]
impl Transport for Nobody {
    async fn call(&self, _: NodeId, _: Vec<u8>, _: CallStream) -> Result<Vec<u8>, CallError> {
        Err(CallError("there is no other member".into()))
    }
}

impl Surroundings for Nobody {
    fn now(&self) -> Moment {
        mesh_os::now()
    }

    fn wall_time(&self) -> WallTime {
        mesh_os::wall_time()
    }

    fn presence(&self, _: &NodeId) -> Presence {
        Presence::Here
    }

    fn unlanded(&self, _: &Claim) -> Vec<Target> {
        Vec::new()
    }

    fn ensure_stopped(&self, _: &Claim) -> bool {
        true
    }
}

async fn commit_an_entry_of_the_next_level(machine: &Machine) {
    let disk = Arc::new(RedbDisk::open(&machine.home.join("state.redb")).unwrap());
    let me = *Replicated::stored(&*disk).unwrap().unwrap().members().keys().next().unwrap();
    let options = Options {
        me,
        incarnation: mesh_os::wall_time().0,
        disk,
        transport: Arc::new(Nobody),
        surroundings: Arc::new(Nobody),
        trusted_share: lease::TRUSTED_SHARE,
        entries_per_snapshot: 4_096,
    };
    let ledger = Replicated::open(options).await.unwrap();
    ledger.start();
    ledger.propose(Command::Sealed(Sealed::new(level::HIGHEST + 1, vec![1, 2, 3])), TIMEOUT).await.unwrap_err();
    ledger.stop().await;
}

#[test]
fn a_node_that_meets_an_entry_that_it_cannot_apply_stops_granting_and_says_to_upgrade() {
    let alone = World::new().node("alone");
    let held = alone.claim("ada", "-x src");
    alone.ctl("down").ok();
    tokio::runtime::Runtime::new().unwrap().block_on(commit_an_entry_of_the_next_level(&alone));

    for _restart in 0..2 {
        alone.ctl("claim -x docs --timeout 30s").exits(5).says("upgrade meshctl here");
        alone.ctl("status").ok().says("upgrade meshctl here");
        alone.ctl("board --complete").exits(4);
        assert_ne!(alone.state_of(&held), "held");
        alone.ctl("down").ok();
    }
}
