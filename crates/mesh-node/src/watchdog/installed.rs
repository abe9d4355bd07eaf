//! Notices when hooks that `setup` installed have gone, and tells every node once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Record;
use mesh_core::event::Event;
use mesh_core::watchdog::MissingHooks;

use crate::edges::{Checkouts, Clock};
use crate::records::Records;

/// The files are few and belong to other programs, so reading them is simpler than watching their folders.
const ROUND: Duration = Duration::from_secs(3);

pub(crate) struct InstalledHooks {
    records: Arc<Records>,
    checkouts: Arc<dyn Checkouts>,
    clock: Arc<dyn Clock>,
}

impl InstalledHooks {
    pub fn new(records: &Arc<Records>, checkouts: &Arc<dyn Checkouts>, clock: &Arc<dyn Clock>) -> Self {
        Self { records: records.clone(), checkouts: checkouts.clone(), clock: clock.clone() }
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            self.check().await;
            self.clock.next_tick(ROUND).await;
        }
    }

    pub async fn check(&self) {
        let missing = match self.checkouts.missing_hooks().await {
            Ok(missing) => missing,
            Err(error) => return tracing::warn!(%error, "the installed hooks were not checked"),
        };
        let bulletin = self.records.bulletin();
        let own = bulletin.missing_hooks().filter(|(node, _)| *node == self.records.me());
        let mut announced: BTreeSet<_> = own.map(|(_, hooks)| hooks.key()).collect();

        for found in missing {
            let file = found.file.to_string_lossy().into();
            let hooks = MissingHooks { repo: found.repo.into(), what: found.what, file };
            if !announced.remove(&hooks.key()) {
                let text = format!("the {} hooks are gone from {}", hooks.what, hooks.file);
                let event = Event::new(self.clock.wall_time(), "hooks_gone", text);
                self.records.broadcast(Event { repo: hooks.repo.clone(), ..event });
                self.records.put(Record::MissingHooks(hooks));
            }
        }
        // What is left has come back.
        announced.iter().for_each(|key| self.records.delete(key));
    }
}
