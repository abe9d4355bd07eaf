//! Finding the mesh of this node's fleet, with a certificate instead of an invite.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::RaftId;
use mesh_core::ledger::Ledger;
use mesh_net::{Discovery, ExpectedPeer};
use tracing::{debug, warn};

use super::Membership;
use super::door::Answer;
use super::incarnation::Incarnation;
use super::seeking::Door;
use super::settings::Settings;
use crate::{Result, random, refusals};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

impl Membership {
    /// Knocks until it is admitted, which ends `incarnation` and with it this task.
    pub(super) async fn seek_fleet(self: Arc<Self>, incarnation: Arc<Incarnation>) {
        let discovery = self.browse(&self.mesh.settings());
        let mut pause = FIRST_PAUSE;
        let mut last_failure = None;
        loop {
            let failure = self.knock_at_fleet(&incarnation, discovery.as_ref()).await.err();
            if let Some(problem) = failure.as_ref().filter(|_| failure != last_failure) {
                warn!(%problem, "the fleet did not admit this node");
            }
            last_failure = failure;

            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Listens to mDNS, if `settings` allow it and it can be started.
    pub(super) fn browse(&self, settings: &Settings) -> Option<Discovery> {
        let discovery = settings.uses_mdns().then(|| self.base.network.browse())?;
        discovery.inspect_err(|error| warn!(%error, "mDNS could not be started")).ok()
    }

    async fn knock_at_fleet(
        self: &Arc<Self>,
        incarnation: &Arc<Incarnation>,
        discovery: Option<&Discovery>,
    ) -> Result<()> {
        let mut settings = Settings { exclusion: None, ..self.mesh.settings() };
        let Some(fleet) = settings.fleet()? else { return Ok(()) };
        self.port.bind(&mut settings)?;

        let discovered = discovery.map(Discovery::nodes).unwrap_or_default().into_values();
        let of_fleet = discovered.filter(|node| node.fleet.as_ref() == Some(&fleet.fingerprint));
        let mut addresses: Vec<_> = of_fleet.flat_map(|node| node.addresses).collect();
        addresses.extend(self.base.network.resolve(&settings.peers).await);

        let raft_id = random::id();
        let request = incarnation.join_request(None, self.profile(&settings, raft_id));
        let expected = ExpectedPeer::CertifiedBy(fleet);
        let ledger = match incarnation.knock(expected.clone(), addresses.clone(), &request).await {
            Ok(Answer::Admitted(ledger)) => ledger,
            Ok(Answer::AdmittedWithoutLedger) => {
                Box::new(self.fetch_ledger(incarnation, Door { expected, addresses }).await?)
            }
            Ok(Answer::Denied(denial)) => return Err(refusals::denied(denial)),
            Ok(_) => {
                debug!("the fleet's mesh has no leader");
                return Ok(());
            }
            Err(error) => {
                debug!(%error, "no node of the fleet answered");
                return Ok(());
            }
        };

        // On a task of its own, since it ends the incarnation that this one belongs to.
        let entering = self.clone().enter_fleet(incarnation.clone(), ledger, settings, raft_id);
        tokio::spawn(entering).await.map_err(|_| refusals::node_stopping())?
    }

    async fn enter_fleet(
        self: Arc<Self>,
        seeker: Arc<Incarnation>,
        ledger: Box<Ledger>,
        settings: Settings,
        raft_id: RaftId,
    ) -> Result<()> {
        let _reconfiguring = self.reconfiguration.lock().await;
        if !seeker.has_ended() {
            self.move_into(&ledger, settings, raft_id).await?;
        }
        Ok(())
    }
}
