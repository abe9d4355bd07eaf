//! What a session should know before it creates a file.

use mesh_core::series::Holder;
use mesh_core::target::Target;
use mesh_git::Additions;
use mesh_git::collisions::{CollisionOptions, Verdict, collisions};

use super::describe::holder;
use super::numbers::reservations;
use crate::describe::{branches, some_of};
use crate::{Client, Result, git_problem};

impl Client {
    /// The `paths` that the cache cannot rule out. Starts no process, or one just after a branch has moved.
    pub fn possibly_on_branches(&self, paths: Vec<Target>) -> Vec<Target> {
        match (self.repo(), self.config(), self.cache()) {
            (Ok(repo), Ok(config), Some(cache)) if !paths.is_empty() => Additions::sift(repo, config, &cache, paths),
            _ => paths,
        }
    }

    /// Caches the repository's id, and lets [`Self::possibly_on_branches`] clear paths until a branch next moves.
    pub fn read_branches_ahead(&self) -> Result<()> {
        let Some(cache) = self.cache() else { return Ok(()) };
        self.repo()?.id(&cache).map_err(git_problem)?;
        Additions::refresh(self.repo()?, self.config()?, &cache).map_err(git_problem)
    }

    /// One line for each live branch that already carries any of these new paths.
    pub fn branch_warnings(&self, paths: Vec<Target>) -> Result<Vec<String>> {
        let options = CollisionOptions { paths, new: true, cache: self.cache(), ..CollisionOptions::default() };
        let mut findings = collisions(self.repo()?, &options).map_err(git_problem)?.findings;
        findings.retain(|finding| finding.verdict == Verdict::Collision);
        Ok(branches(&findings))
    }

    /// Whether anyone but `session` (`NAME@NODE`) or this checkout has reserved the number in this new file's name. Starts no process.
    pub fn reservation_warnings(&self, file: &Target, session: &str) -> Result<Vec<String>> {
        let Some((series, member)) = self.config()?.member(file.path()) else { return Ok(Vec::new()) };
        let mut mesh = self.mesh_numbers(series, Vec::new())?;
        // Git knows which entry has a landed number, and that may be this very one.
        mesh.numbers.retain(|held| held.state != "landed" && format!("{}@{}", held.session, held.node) != session);
        let theirs = reservations(&mesh).into_iter().filter(|held| held.number == member.number && !held.ours);
        let holders = theirs.map(|held| Holder::Reservation { session: held.session, node: held.node });
        Ok(taken(file, &series.name, &member.digits, holders.collect()))
    }

    /// Whether the base, a live branch or another checkout gives that number to something else.
    pub fn number_warnings(&self, file: &Target) -> Result<Vec<String>> {
        let Some((series, member)) = self.config()?.member(file.path()) else { return Ok(Vec::new()) };
        let holders = self.other_users(&series.name, &member)?;
        Ok(taken(file, &series.name, &member.digits, holders))
    }
}

fn taken(file: &Target, series: &str, number: &str, holders: Vec<Holder>) -> Vec<String> {
    let others = some_of(holders.iter().map(holder), 3);
    let step = format!("`meshctl number next {series}` gives a free one");
    let warning = format!("{} would share {series} {number} with {others}; {step}", file.path());
    Vec::from_iter((!holders.is_empty()).then_some(warning))
}
