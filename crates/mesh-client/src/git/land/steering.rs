//! Keeps [`Lander`] informed of the queue and the base, and the queue informed of it.

use mesh_core::merge_queue::{Action, Lander, Turn};
use mesh_core::text::clip;
use mesh_git::Oid;
use mesh_git::land::Plan;

use super::link::QueueLink;
use super::{Question, Say, handoff_failed, interrupted};
use crate::interruptions::Interruptions;
use crate::run::early::Standing;
use crate::{Client, Result, git_problem};

const NOTE_LENGTH: usize = 300;

pub(super) struct Steering<'a> {
    plan: &'a Plan,
    say: Say<'a>,
    link: QueueLink,
    is_base_fresh: bool,
    pub interruptions: Interruptions,
    pub lander: Lander,
    pub standing: Standing,
    pub turn: Turn,
    /// Cleared once it is plain that nobody can build on our candidates.
    pub may_share: bool,
    /// For the board.
    pub note: String,
    /// Why [`Self::stop`] completed: the candidate can no longer land, or the landing cannot go on.
    pub stopped_for: Option<Result<()>>,
}

impl<'a> Steering<'a> {
    pub fn new(client: &Client, question: &Question, plan: &'a Plan, say: Say<'a>) -> Result<Self> {
        let interruptions = Interruptions::catch(&client.runtime).map_err(handoff_failed)?;
        let link = QueueLink::open(client, &plan.branch, plan.base_on_remote());
        Ok(Self {
            plan,
            say,
            is_base_fresh: question.is_base_fresh,
            interruptions,
            lander: Lander::new(question.parallel),
            standing: link.standing().ok_or_else(interrupted)?,
            link,
            turn: Turn::Unknown,
            may_share: question.parallel > 1,
            note: String::new(),
            stopped_for: None,
        })
    }

    /// Reports how far it has come, and decides by the latest that it has heard. The base is fetched if need be.
    pub fn next(&mut self) -> Result<Action> {
        let (standing, turn) = self.link.turn().ok_or_else(interrupted)?;
        // Our candidate was published under the old claim, where nobody would look for it.
        let has_queued_again = standing.claim != self.standing.claim;
        (self.standing, self.turn) = (standing, turn);
        if has_queued_again && self.lander.progress().onto().is_some() {
            return Ok(Action::Discard);
        }

        if let Some(obstacle) = self.link.obstacle().filter(|_| self.may_share) {
            self.stop_sharing(&format!("{}; {}", obstacle.message, obstacle.hint));
        }
        self.report();
        if self.lander.next(&self.turn) == Action::FetchBase {
            self.fetch_base()?;
        }
        Ok(self.lander.next(&self.turn))
    }

    fn fetch_base(&mut self) -> Result<()> {
        let fetched = if std::mem::take(&mut self.is_base_fresh) { Ok(()) } else { self.plan.fetch() };
        match fetched {
            // The failure was on a base that had been fetched from the seat, so it stands.
            Err(error) if self.lander.is_looking_again() => (self.say)(format!("warning: {error}")),
            fetched => fetched.map_err(git_problem)?,
        }
        self.lander.fetched_base(self.plan.base_commit().map_err(git_problem)?.to_string());
        Ok(())
    }

    pub fn report(&self) {
        self.link.report(&self.standing.claim, self.lander.progress(), &clip(&self.note, NOTE_LENGTH));
    }

    pub fn is_seated(&self) -> bool {
        self.turn == Turn::Seated
    }

    pub fn stop_sharing(&mut self, cause: &str) {
        self.may_share = false;
        self.note = format!("landing one at a time, as {cause}");
        (self.say)(format!("note: {}", self.note));
    }

    /// Returns once [`Self::next`] may have another answer.
    pub async fn news(&mut self) -> Result<()> {
        tokio::select! {
            biased;
            () = self.interruptions.wait() => Err(interrupted()),
            () = self.link.changed() => Ok(()),
        }
    }

    /// Completes when the work on top of `onto` should stop.
    pub async fn stop(&mut self, onto: Oid) {
        self.stopped_for = Some(self.until_obsolete(onto).await);
    }

    async fn until_obsolete(&mut self, onto: Oid) -> Result<()> {
        loop {
            match self.next()? {
                Action::Wait => {}
                // The candidate is still being made.
                Action::Build(foundation) if foundation.commit == onto.to_string() => {}
                _ => return Ok(()),
            }
            self.news().await?;
        }
    }
}
