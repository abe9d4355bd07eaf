//! Checkouts without git: each machine has one, whose unlanded changes come and go.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mesh_core::footprint::{CloneSurvey, SurveyedSite};
use mesh_core::session::Place;
use mesh_core::target::{NoCheckout, Target};
use mesh_core::task::TaskId;
use mesh_git::footprint::Written;
use mesh_git::numbers::LandedNumbers;
use mesh_os::installed::Installed;
use tokio::time::sleep;

use crate::edges::{Checkouts, Worktree, WorktreeSearch};
use crate::simulation::setup::one_in;

pub const REPO: &str = "repo";
pub const CHECKOUT: &str = "/simulated/repo";
pub const BRANCH: &str = "main";

pub struct SimCheckouts;

#[async_trait]
impl Checkouts for SimCheckouts {
    fn clone_of(&self, checkout: &str) -> Option<String> {
        Some(checkout.to_owned())
    }

    fn watch(&self, _: &str) {}

    async fn next_survey(&self) -> Option<CloneSurvey> {
        sleep(Duration::from_millis(fastrand::u64(..10_000))).await;

        let changed: &[&str] = if one_in(3) { &["src/a.rs"] } else { &[] };
        let site = SurveyedSite {
            place: Place {
                repo: REPO.into(),
                repo_name: REPO.into(),
                checkout: CHECKOUT.into(),
                branch: BRANCH.into(),
            },
            paths: Target::parse_all(changed, &NoCheckout).unwrap(),
            ..SurveyedSite::default()
        };
        let clone = CHECKOUT.into();
        Some(CloneSurvey { sites: vec![site], clone, exists: true, ..CloneSurvey::default() })
    }

    async fn mark(&self, _: Duration) -> u64 {
        0
    }

    async fn written_since(&self, _: u64, _: &str, _: Duration) -> Written {
        Written::default()
    }

    async fn landed_numbers(&self, _: &str, known: LandedNumbers) -> Result<LandedNumbers, String> {
        Ok(known)
    }

    async fn find_worktree(&self, _: WorktreeSearch) -> Result<Option<Worktree>, String> {
        Ok(None)
    }

    async fn find_new_worktree(&self, _: TaskId, _: Arc<str>, _: Option<Arc<str>>) -> Option<Worktree> {
        None
    }

    async fn missing_hooks(&self) -> io::Result<Vec<Installed>> {
        Ok(Vec::new())
    }
}
