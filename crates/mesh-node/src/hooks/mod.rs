//! What an agent client's hooks report, and what they are handed in return.
//!
//! A hook that times out lets its edit through. So nothing here waits for more than half of the hook's timeout.

mod activity;
mod commands;
mod neighbours;
mod night;
mod objections;
mod report;

use std::sync::Arc;
use std::time::Duration;

use mesh_core::writings::Writings;
use parking_lot::Mutex;

pub(crate) use self::activity::HookActivity;
use crate::Result;
use crate::edges::Clock;
use crate::footprints::Footprints;
use crate::inbox::Inbox;
use crate::membership::Mesh;
use crate::queries::Queries;
use crate::sessions::Sessions;
use crate::store::Store;

/// How long git has to see an edit that may still wait for its user's consent.
const ANNOUNCED_EDIT_SHOWS_WITHIN: Duration = Duration::from_secs(120);
const MADE_EDIT_SHOWS_WITHIN: Duration = Duration::from_secs(8);

pub(crate) struct Hooks {
    writings: Mutex<Writings>,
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
            writings: Mutex::default(),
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
