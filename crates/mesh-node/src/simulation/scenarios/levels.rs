//! Nodes of different rule levels in one mesh.

use mesh_core::board::ClaimState;
use mesh_core::codec;
use mesh_core::ledger::{Command, Denial, Outcome};
use mesh_core::limits::DEFAULT_TTL;

use super::{play, secs};
use crate::simulation::setup::Setup;

#[test]
fn a_command_of_a_higher_level_is_not_proposed_before_the_raise() {
    play(Setup { outdated: 1, ..Setup::of(3) }, async |world, operator| {
        let reconcile = async || {
            let command = Command::Reconcile(Default::default());
            world.on_ledger(1, |ledger| async move { ledger.propose(command, secs(5)).await.ok() }).await
        };
        let applied = world.ledger(0).applied();
        assert_eq!(reconcile().await, Some(Outcome::Denied(Denial::NeedsLevel(2))));
        assert_eq!(world.ledger(0).applied(), applied);

        operator.upgrade(&world.machines[0]);
        world.until("the level rises", || world.ledger(1).level() == 2).await;
        assert!(matches!(reconcile().await, Some(Outcome::Imported { .. })));
    });
}

#[test]
fn a_call_that_a_node_does_not_know_fails_alone_and_a_ledger_of_a_later_level_halts_it() {
    #[derive(serde::Serialize)]
    struct Letter {
        mark: (u64, u64, u64),
        your_marks: [(); 0],
        understands: u32,
        needs: u32,
        gated: &'static str,
    }

    play(Setup::of(3), async |world, _| {
        let held = world.hold(0, "deploy", DEFAULT_TTL).await;
        let call = async |needs| {
            let letter = Letter { mark: (0, 0, 0), your_marks: [], understands: 3, needs, gated: "ACallOfTomorrow" };
            let from = world.key(1);
            world.on_ledger(0, |ledger| async move { ledger.answer(from, &codec::encode(&letter)).await.is_ok() }).await
        };

        assert!(call(2).await);
        assert_eq!(world.state(0, &held), Some(ClaimState::Held));
        assert_eq!(world.number(0).await, Some(1));

        assert!(call(3).await);
        assert_eq!(world.state(0, &held), Some(ClaimState::Lost));
        assert_eq!(world.number(0).await, None);
        assert_eq!(world.number(1).await, Some(2));
    });
}
