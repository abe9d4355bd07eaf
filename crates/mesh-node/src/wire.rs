//! The real network, clock and processes, as the replicated ledger sees them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mesh_core::board::Contact;
use mesh_core::claim::Claim;
use mesh_core::ids::{NodeId, Process};
use mesh_core::target::Target;
use mesh_core::time::{Moment, WallTime};
use mesh_core::voters::Presence;
use mesh_ledger::{CallError, Lane, Surroundings, Transport};
use mesh_net::Network;
use mesh_os::process::{self, Signal};
use parking_lot::{Mutex, RwLock};

use crate::records::Records;

/// A run's own warden stops its command more gently, and never takes this long.
const LEFT_TO_WARDEN: Duration = Duration::from_secs(6);

pub struct Wire {
    /// `None` while no port is open.
    pub network: RwLock<Option<Arc<Network>>>,
    records: Arc<Records>,
    pub began: Moment,
    stopping: Mutex<HashMap<Process, Moment>>,
}

impl Wire {
    pub fn new(records: Arc<Records>) -> Self {
        Self { network: RwLock::default(), records, began: mesh_os::now(), stopping: Mutex::default() }
    }

    pub fn network(&self) -> Option<Arc<Network>> {
        self.network.read().clone()
    }

    pub fn contact(&self, node: &NodeId) -> Contact {
        self.network()
            .map_or_else(|| Contact::Silent(mesh_os::now().since(self.began)), |network| network.contact(node))
    }
}

#[async_trait]
impl Transport for Wire {
    async fn call(&self, to: NodeId, request: Vec<u8>, lane: Lane) -> Result<Vec<u8>, CallError> {
        let network = self.network().ok_or_else(|| CallError("no port is open".into()))?;
        network.call(to, request, lane == Lane::Apart).await.map_err(|error| CallError(error.to_string()))
    }
}

impl Surroundings for Wire {
    fn now(&self) -> Moment {
        mesh_os::now()
    }

    fn wall_time(&self) -> WallTime {
        mesh_os::wall_time()
    }

    fn presence(&self, node: &NodeId) -> Presence {
        match self.contact(node) {
            Contact::Silent(span) => Presence::Away(span),
            Contact::Current | Contact::Behind => Presence::Here,
        }
    }

    fn unlanded(&self, claim: &Claim) -> Vec<Target> {
        self.records.bulletin().unlanded(claim)
    }

    fn ensure_stopped(&self, claim: &Claim) -> bool {
        let Some(warden) = claim.run else { return true };
        if process::group_is_gone(&warden) {
            self.stopping.lock().remove(&warden);
            return true;
        }
        let since = *self.stopping.lock().entry(warden).or_insert_with(mesh_os::now);
        if !process::is_alive(&warden) || mesh_os::now().since(since) >= LEFT_TO_WARDEN {
            process::signal_group(&warden, Signal::KILL);
        }
        false
    }
}
