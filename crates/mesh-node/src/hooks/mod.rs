//! What an agent client's hooks report, and what they are handed in return.
//!
//! A hook that times out lets its edit through. So nothing here waits for more than half of the hook's timeout.

mod activity;
mod night;
mod objections;
mod report;

use std::sync::Arc;

pub(crate) use self::activity::HookActivity;
use crate::Result;
use crate::edges::Clock;
use crate::footprints::Footprints;
use crate::inbox::Inbox;
use crate::membership::Mesh;
use crate::queries::Queries;
use crate::sessions::Sessions;
use crate::store::Store;

pub(crate) struct Hooks {
    activity: Arc<HookActivity>,
    mesh: Arc<Mesh>,
    inbox: Arc<Inbox>,
    sessions: Arc<Sessions>,
    footprints: Arc<Footprints>,
    queries: Arc<Queries>,
    clock: Arc<dyn Clock>,
}

impl Hooks {
    pub fn load(
        mesh: &Arc<Mesh>,
        store: &Arc<Store>,
        inbox: &Arc<Inbox>,
        sessions: &Arc<Sessions>,
        footprints: &Arc<Footprints>,
        queries: &Arc<Queries>,
        clock: &Arc<dyn Clock>,
    ) -> Result<Self> {
        Ok(Self {
            activity: Arc::new(HookActivity::load(store, clock)?),
            mesh: mesh.clone(),
            inbox: inbox.clone(),
            sessions: sessions.clone(),
            footprints: footprints.clone(),
            queries: queries.clone(),
            clock: clock.clone(),
        })
    }

    pub fn activity(&self) -> &Arc<HookActivity> {
        &self.activity
    }
}
