//! Finding out that this node is out of date: superseded, removed, or started from an old copy of its folder.
//!
//! Members hang up on a node that is no longer one, and two epochs never connect, so only their doors can say why. A sole
//! voter needs nobody's consent to grant, so it asks before it does, when it starts and after each pause. The ledger
//! also greets its peers then, for what only a member's call can show: a clone, or forgotten promises.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::board::Contact;
use mesh_core::ids::NodeId;
use mesh_ledger::Write;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{debug, info, warn};

use super::Membership;
use super::incarnation::Incarnation;
use super::reconfiguring::Occasion;
use super::settings::Settings;
use crate::Result;
use crate::changes::Topic;
use crate::edges::FileIdentity;

const ROUND: Duration = Duration::from_millis(1_500);
const ROUND_WITHOUT_LEADER: Duration = Duration::from_millis(500);
/// Longer than a round, so that a member whom this node does not know has its turn to knock.
const LISTENS_FOR: Duration = Duration::from_millis(2_500);
/// A longer gap between two looks at the clock means that this node was not running.
const PAUSE: Duration = Duration::from_secs(2);
/// For a question that holds up a grant.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(1);
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(3);
/// Up to this size, every silent member is asked in each round.
const SMALL_MESH: usize = 10;
const FILE_IDENTITY: &str = "file_identity";

impl Membership {
    /// Notices each sleep or freeze. Timers stand still meanwhile, so only a regular look at the clock can.
    pub async fn watch_for_pauses(self: Arc<Self>) {
        loop {
            self.base.clock.next_tick(PAUSE / 2).await;
            self.mesh.incarnation().check_after_pause().await;
        }
    }

    /// The ledger neither votes nor leads until this is done.
    pub(super) async fn check_before_granting(self: Arc<Self>, incarnation: Arc<Incarnation>, occasion: Occasion) {
        if incarnation.ledger.is_sole_voter() {
            let listening = async {
                if occasion == Occasion::ProcessStart
                    && let Err(problem) = self.listen_for_unknown_members(&incarnation).await
                {
                    warn!(%problem, "members that this folder does not know were not listened for");
                }
            };
            tokio::join!(incarnation.ask_all_members(), listening);
        }
        if let Err(problem) = self.accept_folder_as_original().await {
            warn!(%problem, "a copy of this folder will not be noticed");
        }
    }

    /// This folder may be from before some members joined. They knock on a member that is silent, so it need only wait.
    async fn listen_for_unknown_members(&self, incarnation: &Arc<Incarnation>) -> Result<()> {
        let is_copy = self.folder_is_copy()?;
        if incarnation.peers.links().is_some() {
            let has_invited_in_vain = incarnation.is_alone() && incarnation.ledger.ledger().applied() > 0;
            if is_copy || has_invited_in_vain {
                sleep(LISTENS_FOR).await;
            }
            return Ok(());
        }
        if !is_copy {
            return Ok(());
        }

        // The copy is from before the first invite, which would have opened this port.
        let _reconfiguring = self.reconfiguration.lock().await;
        let mut settings = Settings { mdns: false, ..self.mesh.settings() };
        let port_is_predictable = settings.bindable()[0].port() != 0;
        if !settings.open && port_is_predictable {
            let port = self.port.bind(&mut settings)?;
            incarnation.connect(&settings, &*port)?;
            sleep(LISTENS_FOR).await;
            incarnation.peers.disconnect(false).await;
            self.port.close();
        }
        Ok(())
    }

    /// A file that was overwritten in place, or a whole disk that was put back, goes unnoticed here.
    fn folder_is_copy(&self) -> Result<bool> {
        let present = self.file_identity()?;
        Ok(self.base.store.meta::<FileIdentity>(FILE_IDENTITY)?.is_some_and(|stored| stored != present))
    }

    async fn accept_folder_as_original(&self) -> Result<()> {
        let present = self.file_identity()?;
        if self.base.store.meta::<FileIdentity>(FILE_IDENTITY)?.as_ref() == Some(&present) {
            return Ok(());
        }
        self.base.store.commit(vec![Write::meta(FILE_IDENTITY, &present)]).await
    }

    fn file_identity(&self) -> Result<FileIdentity> {
        let store = &self.base.store;
        store.storage().file_identity().map_err(|error| store.unreadable(error))
    }
}

impl Incarnation {
    /// After a pause, wakes every part, and as a sole voter asks whether it was superseded meanwhile.
    pub async fn check_after_pause(&self) {
        let mut last_awake = self.last_awake.lock().await;
        let gap = self.base.clock.now().since(*last_awake);
        if gap > PAUSE {
            debug!(?gap, "the node was asleep or frozen");
            self.base.changes.publish(Topic::Resumed);
            if self.ledger.is_sole_voter() {
                self.ask_all_members().await;
            }
        }
        *last_awake = self.base.clock.now();
    }

    /// Keeps asking the members that cannot be reached in the usual way. The links signal no failed call, so it looks in rounds.
    pub async fn ask_silent_members(self: Arc<Self>) {
        let mut asking = JoinSet::new();
        for round in 0_usize.. {
            self.base.changes.subscribe(&[Topic::Members]).until(|| (!self.is_alone()).then_some(())).await;

            // A member that is merely slow must not get a handshake from each of the others at once.
            let slowdown = self.ledger.ledger().members().len().div_ceil(SMALL_MESH);
            let period = if self.ledger.is_current() { ROUND } else { ROUND_WITHOUT_LEADER };
            self.base.clock.next_tick(period * slowdown as u32).await;
            while asking.try_join_next().is_some() {}

            let mut silent = self.silent_members();
            self.unanswering.lock().retain(|member| silent.contains(member));
            if slowdown > 1 && !silent.is_empty() {
                silent = vec![silent[round % silent.len()]];
            }
            for member in silent {
                let incarnation = self.clone();
                asking.spawn(async move { incarnation.ask_member(member, QUERY_TIMEOUT).await });
            }
        }
    }

    fn silent_members(&self) -> Vec<NodeId> {
        let Some(links) = self.peers.links() else { return Vec::new() };
        let mut members = self.other_members();
        members.retain(|node| {
            links.contact(node) != Contact::Current || !links.is_linked(node) || self.ledger.call_failed(node)
        });
        members
    }

    async fn ask_all_members(&self) {
        #[cfg(test)]
        if crate::planted::Bug::SoleVoterAsksNobody.is_planted() {
            return;
        }
        join_all(self.other_members().into_iter().map(|member| self.ask_member(member, BRIEF_TIMEOUT))).await;
    }

    async fn ask_member(&self, member: NodeId, timeout: Duration) {
        let Some(links) = self.peers.links() else { return };
        match self.ask_if_excluded(member, links.addresses_of(&member), timeout).await {
            Ok(None) => {}
            Ok(Some(exclusion)) => {
                warn!(peer = %member, ?exclusion, "a member says that this node no longer belongs");
                self.exclude(exclusion);
            }
            // A member that sleeps fails in this way all night.
            Err(error) if self.unanswering.lock().insert(member) => {
                info!(peer = %member, name = self.ledger.ledger().node_name(&member), %error, "a member does not answer");
            }
            Err(error) => debug!(peer = %member, %error, "a member still does not answer"),
        }
    }
}
