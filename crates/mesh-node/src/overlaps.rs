//! Tells a session once when someone else changes the same file, and once more if they change the same lines.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::activity::Overlaps;
use mesh_core::session::Name;
use mesh_core::time::WallTime;

use crate::changes::Topic;
use crate::edges::Clock;
use crate::footprints::{Footprints, WatchedSite};
use crate::membership::Mesh;
use crate::sessions::Sessions;

const ROUND: Duration = Duration::from_millis(500);

pub(crate) struct OverlapNotices {
    mesh: Arc<Mesh>,
    footprints: Arc<Footprints>,
    sessions: Arc<Sessions>,
    clock: Arc<dyn Clock>,
}

impl OverlapNotices {
    pub fn new(
        mesh: &Arc<Mesh>,
        footprints: &Arc<Footprints>,
        sessions: &Arc<Sessions>,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        Self { mesh: mesh.clone(), footprints: footprints.clone(), sessions: sessions.clone(), clock: clock.clone() }
    }

    pub async fn run(self) {
        let mut changes = self.mesh.subscribe(&[Topic::Footprints]);
        loop {
            self.clock.next_tick(ROUND).await;
            self.footprints.watched_sites().iter().for_each(|site| self.announce(site));
            changes.changed().await;
        }
    }

    fn announce(&self, site: &WatchedSite) {
        let overlaps = self.footprints.footprint_of(site).map_or_else(Overlaps::default, |ours| {
            self.mesh.snapshot().view(None, |view| {
                let is_news = |session: &Name, key: &str| self.is_news(session, key);
                Overlaps::unheard(&view.board, &ours, &site.shared, &site.announced, view.wall_time, is_news)
            })
        });
        if overlaps.all != site.announced {
            self.footprints.note_announced(site, overlaps.all);
            overlaps.events.into_iter().for_each(|event| self.mesh.record(event));
        }
    }

    /// An agent may have heard it from its hook already, and from now on its hook does not repeat it.
    fn is_news(&self, session: &Name, key: &str) -> bool {
        let has_hooks = self.sessions.local(session, |local| local.reported != WallTime::default()) == Some(true);
        !has_hooks || self.sessions.update_local(session, |local| local.told.is_news("", key))
    }
}
