//! Someone else's work on a node that is under load: a `run` with a short lease, and a session whose edits are checked.

use std::time::Duration;

use mesh_proto::GuardRequest;
use tokio::time::sleep;

use crate::Result;
use crate::figures::timed;
use crate::mesh::{Mesh, Session, path};
use crate::server::{Server, eventually};

const HELD: &str = "bystander/held.txt";
const CHECK_EVERY: Duration = Duration::from_millis(100);

pub struct Bystander {
    run: Server,
    editor: Session,
    pub slowest_check_ms: f64,
}

impl Bystander {
    pub async fn start(mesh: &Mesh<'_>) -> Result<Self> {
        let run =
            Server::start(mesh.command(0, "--session runner run -x --global --seat other --ttl 5s -- sleep 900"))?;
        let mut holder = mesh.session(0, "holder").await?;
        holder.claim(HELD, true).await?;
        let is_running = async || match holder.board().await?.claims.iter().any(|claim| claim.run) {
            true => Ok(()),
            false => Err("the run has not begun".into()),
        };
        eventually(is_running).await?;
        Ok(Self { run, editor: mesh.session(0, "editor").await?, slowest_check_ms: 0.0 })
    }

    /// Fails if an edit to the held file is let through while `load` runs, or if the `run` does not survive it.
    pub async fn beside<T>(&mut self, load: impl Future<Output = Result<T>>) -> Result<T> {
        let done = tokio::select! {
            done = load => done?,
            Err(error) = self.check_edits() => return Err(error),
        };
        if self.run.has_exited()? { Err("the bystander's run was ended".into()) } else { Ok(done) }
    }

    async fn check_edits(&mut self) -> Result {
        loop {
            let caller = Some(self.editor.caller.clone());
            let request = GuardRequest { caller, paths: vec![path(HELD)], shared: Vec::new() };
            let check = async {
                let objections = self.editor.node.guard(request).await?.into_inner().objections;
                if objections.iter().any(|objection| objection.refuses) { Ok(()) } else { Err("an edit passed".into()) }
            };
            self.slowest_check_ms = timed(check).await?.max(self.slowest_check_ms);
            sleep(CHECK_EVERY).await;
        }
    }
}
