//! The rounds of this node's duties, and what is done when one fires.
//!
//! A stall is a matter of time passing, so there is a round every half second for as long as any duty is on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::event::Event;
use mesh_core::session::SessionId;
use mesh_core::text::rough;
use mesh_core::watchdog::alarm::Alarm;
use mesh_core::watchdog::{self, Duty, REMOVAL_FLAGGED_FOR, STALL_UNMENDED};
use tracing::{debug, warn};

use super::command::DutyCommand;
use super::duties::{DUTIES, Duties, LocalDuty};
use crate::changes::{Topic, next_round_if};

const ROUND: Duration = Duration::from_millis(500);
/// Commands run one after another, but a long one holds up the next no longer than this.
const HEAD_START: Duration = Duration::from_secs(2);

struct Fired {
    duty: Duty,
    command: Option<DutyCommand>,
    alarm: Alarm,
}

impl Duties {
    pub async fn run(self: Arc<Self>) {
        let mut changes = self.mesh.subscribe(&[Topic::Duties]);
        self.mesh.settle().await;
        loop {
            let mut local = self.local.lock().await;
            let active = self.active_duties(&mut local);
            let fired = self.due_firings(&active, &mut local);
            drop(local);

            // Every message is on its way before anyone is woken to read it.
            for fired in &fired {
                self.report(fired).await;
            }
            let mut woken = BTreeSet::new();
            for fired in fired {
                self.act(fired, &mut woken).await;
            }
            changes.next_round(next_round_if(!active.is_empty()), ROUND).await;
        }
    }

    /// This node's duties that are on. Those whose time is up are ended, and those removed long ago are forgotten.
    fn active_duties(&self, local: &mut BTreeMap<String, LocalDuty>) -> Vec<Duty> {
        let now = self.clock.wall_time();
        let mut active = Vec::new();
        for (_, duty) in self.records.bulletin().duties().filter(|(node, _)| *node == self.records.me()) {
            match &duty.removed {
                _ if duty.is_on(now) => {
                    active.push(duty.clone());
                    continue;
                }
                Some(removal) if now.since(removal.at) <= REMOVAL_FLAGGED_FOR => continue,
                Some(_) => {}
                None => self.broadcast(duty, &duty.added_by, "duty_ended", "ended, as its time was up"),
            }
            local.remove(&duty.key());
            self.store.stage([DUTIES.delete(&duty.key())]);
            self.records.delete(&duty.key());
        }
        active
    }

    fn due_firings(&self, duties: &[Duty], local: &mut BTreeMap<String, LocalDuty>) -> Vec<Fired> {
        let now = self.clock.steady();
        let mut states: Vec<_> =
            duties.iter().map(|duty| local.get(&duty.key()).cloned().unwrap_or_default()).collect();

        let fired = self.mesh.view(None, |view| {
            let mut trackers = Vec::new();
            for (duty, state) in duties.iter().zip(&mut states) {
                let since_last_round = state.last_round.map_or(Duration::MAX, |last| now.since(last));
                trackers.push((duty, since_last_round, &mut state.stalls));
            }
            let firings = watchdog::due_firings(&mut trackers, &view.board, now, view.wall_time);
            let fired = firings.into_iter().map(|firing| Fired {
                duty: duties[firing.duty].clone(),
                command: states[firing.duty].command.clone(),
                alarm: Alarm::new(&view.board, &duties[firing.duty], firing),
            });
            fired.collect()
        });

        for (duty, state) in duties.iter().zip(states) {
            if local.get(&duty.key()).is_none_or(|before| before.stalls != state.stalls) {
                self.store.stage([DUTIES.put(&duty.key(), &state)]);
            }
            local.insert(duty.key(), LocalDuty { last_round: Some(now), ..state });
        }
        fired
    }

    /// Enters the firing in the history, and writes to those whom it concerns.
    async fn report(&self, Fired { duty, alarm, .. }: &Fired) {
        let about = alarm.firing.session.as_ref().unwrap_or(&duty.added_by);
        self.broadcast(duty, about, "duty_fired", &format!("fired: {}", alarm.report));

        for recipient in &alarm.recipients {
            self.post(duty, &recipient.session, alarm.report.clone()).await;
        }
        if alarm.may_push && alarm.firing.count == 1 {
            let why = match alarm.limit {
                Some(_) => "A limit of the model's API stopped this session's last turn, and should be over".to_owned(),
                None => format!("This session has been idle for {}", rough(alarm.firing.lasted)),
            };
            let rest = "If it has nothing left to do, `meshctl session --finished` lets it rest.";
            self.post(duty, about, format!("{why}. {rest}\n{}", duty.message)).await;
        }
    }

    async fn post(&self, duty: &Duty, to: &SessionId, text: String) {
        if let Err(problem) = self.mail.post(sender_name(duty), to.clone(), text).await {
            warn!(duty = %duty.name, %problem, "a duty's message was not stored");
        }
    }

    /// Wakes whoever is not in `woken` yet, and runs the duty's command.
    async fn act(self: &Arc<Self>, Fired { duty, command, mut alarm }: Fired, woken: &mut BTreeSet<SessionId>) {
        let by = sender_name(&duty);
        let nudged = match alarm.firing.session.as_ref().filter(|_| alarm.may_push) {
            Some(stalled) if woken.insert(stalled.clone()) => {
                Some(self.nudges.wake(stalled, &by, duty.as_asker(), false).await)
            }
            Some(_) => Some(Ok(())),
            None => None,
        };
        for recipient in alarm.recipients.iter().filter(|recipient| recipient.is_idle && duty.nudges) {
            if woken.insert(recipient.session.clone())
                && let Err(refusal) = self.nudges.wake(&recipient.session, &by, duty.as_asker(), false).await
            {
                debug!(duty = %duty.name, refusal, "a session was not woken to read a duty's report");
            }
        }

        // A stall that outlasted its first nudge is not one that nudging mends.
        let is_mended = nudged == Some(Ok(())) && alarm.firing.count == 1;
        if !is_mended {
            self.announce_unmended(&duty, &alarm).await;
        }

        let Some(command) = command.filter(|_| !(duty.is_night() && is_mended)) else { return };
        let nudge = match nudged {
            Some(Ok(())) => "typed".to_owned(),
            Some(Err(refusal)) => refusal,
            None => String::new(),
        };
        alarm.variables.push(("MESH_NUDGE", nudge));
        self.run_command(duty, command, alarm).await;
    }

    /// Tells every node of a stall that needs a person, once however often and for however many duties it fires.
    async fn announce_unmended(&self, duty: &Duty, alarm: &Alarm) {
        let stalled = &alarm.firing.session;
        let mut all = self.local.lock().await;
        // Two vacant seats have no session to tell them apart, so each duty speaks for its own.
        let is_comparable = |key: &String| stalled.is_some() || *key == duty.key();
        let is_known = all.iter().any(|(key, local)| is_comparable(key) && local.stalls.is_unmended(stalled));
        let Some(local) = all.get_mut(&duty.key()) else { return };

        if !is_known {
            let event = Event::new(self.clock.wall_time(), STALL_UNMENDED, alarm.report.clone());
            let about = stalled.as_ref().unwrap_or(&duty.added_by);
            self.records.broadcast(event.of(about, &duty.repo, duty.name.as_str()));
        }
        if !local.stalls.is_unmended(stalled) {
            local.stalls.mark_unmended(stalled);
            self.store.stage([DUTIES.put(&duty.key(), &*local)]);
        }
    }

    async fn run_command(self: &Arc<Self>, duty: Duty, command: DutyCommand, alarm: Alarm) {
        let running = self.commands.clone().run((duty.key(), alarm.firing.session), command, alarm.variables);
        let this = self.clone();
        let task = tokio::spawn(async move {
            if let Err(what) = running.await {
                this.broadcast(&duty, &duty.added_by, "duty_failed", &what);
            }
        });
        if tokio::time::timeout(HEAD_START, task).await.is_err() {
            debug!("a duty's command goes on by itself");
        }
    }
}

fn sender_name(duty: &Duty) -> String {
    format!("duty {}", duty.name)
}
