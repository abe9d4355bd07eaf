//! Each agent client's latest hook event, by which a user can see that its hooks work.

use std::collections::BTreeMap;
use std::sync::Arc;

use mesh_core::text::clip;
use mesh_core::time::WallTime;
use mesh_proto::HookUse;
use parking_lot::Mutex;

use crate::Result;
use crate::edges::Clock;
use crate::store::{Collection, Store};

const LATEST: Collection = Collection("hook");
const CLIENTS: [&str; 4] = ["claude", "codex", "gemini", "cursor"];
const EVENT_BYTES: usize = 60;

pub(crate) struct HookActivity {
    /// The event's name and time, by client.
    latest: Mutex<BTreeMap<String, (String, WallTime)>>,
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
}

impl HookActivity {
    pub(super) fn load(store: &Arc<Store>, clock: &Arc<dyn Clock>) -> Result<Self> {
        Ok(Self { latest: Mutex::new(store.load(LATEST)?), store: store.clone(), clock: clock.clone() })
    }

    pub(super) fn note(&self, client: &str, event: &str) {
        let latest = (clip(event, EVENT_BYTES).into_owned(), self.clock.wall_time());
        self.store.stage([LATEST.put(client, &latest)]);
        self.latest.lock().insert(client.to_owned(), latest);
    }

    /// One entry for each client that meshctl knows.
    pub fn by_client(&self) -> Vec<HookUse> {
        let now = self.clock.wall_time();
        let latest = self.latest.lock();
        let of_client = |client: &str| HookUse {
            client: client.into(),
            event: latest.get(client).map(|(event, _)| event.clone()),
            age_seconds: latest.get(client).map(|(_, at)| now.since(*at).as_secs()),
        };
        CLIENTS.map(of_client).into()
    }
}
