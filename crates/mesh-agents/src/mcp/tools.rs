//! Each tool: what the model is told about it, and the client's action behind it.

use mesh_client::git::{self, NextOptions};
use mesh_client::{ClaimOptions, ReleaseOptions, Result, Wanted, describe};
use mesh_core::problem::Problem;
use mesh_git::collisions::CollisionOptions;
use mesh_proto::{Claim, ClaimReply};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{tool, tool_router};

use super::inputs::{
    ClaimInput, CollisionsInput, ConflictsInput, InboxInput, NumberInput, ReleaseInput, SendInput, TargetsInput,
    WorkingFolder,
};
use super::tasks::{TaskAdd, TaskTake, TaskUpdate, TasksInput};
use super::{ANSWER_BYTES, Context, LONGEST_WAIT, Server, text};
use crate::briefing;
use crate::page::{self, quoted};

const INBOX_BYTES: u32 = 24_000;

#[tool_router(vis = "pub(super)")]
impl Server {
    #[tool(
        description = "Show what every session on every machine has claimed, changed and reserved in this repository: \
                       yours first, then the nearest. Use it before choosing what to work on.",
        annotations(read_only_hint = true)
    )]
    async fn board(&self, Parameters(folder): Parameters<WorkingFolder>, context: Context) -> CallToolResult {
        self.answer(&context, &folder, 0, |client| briefing::of(client, LONGEST_WAIT / 2, ANSWER_BYTES)).await
    }

    #[tool(
        description = "Show who claims these paths or seats, who has unlanded changes there, and which branches carry \
                       them. Use it before starting on a file or folder.",
        annotations(read_only_hint = true)
    )]
    async fn who(&self, Parameters(targets): Parameters<TargetsInput>, context: Context) -> CallToolResult {
        let wanted = targets.wanted();
        self.answer(&context, &targets.folder, 0, move |client| {
            require_targets(&wanted)?;
            let mut who = client.who(&wanted, true)?;
            quote_intents(&mut who.reply.claims);
            Ok(text(describe::who(&who), &who.reply.gaps, "who"))
        })
        .await
    }

    #[tool(
        description = "Announce that you work on some paths or seats, or take them for yourself alone. An exclusive \
                       claim gets all of them or is refused, and the answer then names the holder and what you can do. \
                       A claim lasts until you release it or your session ends.",
        annotations(destructive_hint = false, idempotent_hint = true)
    )]
    async fn claim(&self, Parameters(input): Parameters<ClaimInput>, context: Context) -> CallToolResult {
        let ClaimInput { targets, intent, exclusive, wait_seconds, take_over, scope } = input;
        let wait = exclusive && wait_seconds > 0;
        let options =
            ClaimOptions { wanted: targets.wanted(), exclusive, intent, wait, take_over, scope, ..Default::default() };
        self.answer(&context, &targets.folder, if wait { wait_seconds } else { 0 }, move |client| {
            require_targets(&options.wanted)?;
            let mut claimed = client.claim(&options, |_| {})?;
            quote_intents(claimed.reply.blockers.iter_mut().chain(&mut claimed.reply.overlaps));
            let step = next_step(&claimed.reply).map(|step| format!("next: {step}"));
            Ok(text(describe::claimed(&claimed), &claimed.reply.gaps, "board")
                + &text(Vec::from_iter(step), &[], "board"))
        })
        .await
    }

    #[tool(
        description = "End claims of yours, by id, path or seat, as soon as that work is done. Others may be waiting.",
        annotations(destructive_hint = false)
    )]
    async fn release(&self, Parameters(input): Parameters<ReleaseInput>, context: Context) -> CallToolResult {
        let mut options = ReleaseOptions { wanted: input.targets.wanted(), all: input.all, ..Default::default() };
        options.wanted.paths.extend(input.ids);
        self.answer(&context, &input.targets.folder, 0, move |client| {
            if !options.all && options.wanted.paths.is_empty() && options.wanted.seats.is_empty() {
                return Err(Problem::usage("there is nothing to release", "give ids, paths or seats, or all: true"));
            }
            Ok(text(describe::released(&client.release(&options)?), &[], "board"))
        })
        .await
    }

    #[tool(
        description = "Show which unmerged branches already add or change these paths. Use it before creating a file \
                       or folder, so that you do not build what exists on another branch.",
        annotations(read_only_hint = true)
    )]
    async fn collisions(&self, Parameters(input): Parameters<CollisionsInput>, context: Context) -> CallToolResult {
        let CollisionsInput { paths, folder } = input;
        self.answer(&context, &folder, 0, move |client| {
            let options = CollisionOptions { added: paths.is_empty(), ..CollisionOptions::default() };
            let found = client.collisions(&paths, options)?;
            let step = "next: read that branch's version and build on it, or choose another path\n";
            let lines = git::describe::collisions(&found, "collision", false, false);
            let gaps = git::describe::collision_gaps(&found);
            Ok(text(lines, &gaps, "collisions") + if found.refused { step } else { "" })
        })
        .await
    }

    #[tool(
        description = "Show whose unlanded changes git would not merge with this checkout's, and in which lines.",
        annotations(read_only_hint = true)
    )]
    async fn conflicts(&self, Parameters(input): Parameters<ConflictsInput>, context: Context) -> CallToolResult {
        let ConflictsInput { paths, folder } = input;
        self.answer(&context, &folder, 0, move |client| {
            let found = client.conflicts(&client.targets(&paths)?)?;
            Ok(text(git::describe::conflicts(&found), &found.gaps, "conflicts"))
        })
        .await
    }

    #[tool(
        description = "Reserve the next number of a numbered series, such as ADRs or migrations. No other branch or \
                       session has it or will get it. Use it instead of counting files; each call takes a new number.",
        annotations(destructive_hint = false)
    )]
    async fn next_number(&self, Parameters(input): Parameters<NumberInput>, context: Context) -> CallToolResult {
        let NumberInput { series, count, why, folder } = input;
        self.answer(&context, &folder, 0, move |client| {
            let reserved = client.next_number(&series, &NextOptions { count, why, ..NextOptions::default() })?;
            let notes = git::describe::reservation_notes(&reserved.surveyed, reserved.provisional, &reserved.freshness);
            let numbers = match &reserved.numbers[..] {
                [first, _, .., last] => format!("{first} to {last}"),
                few => few.join(", "),
            };
            let first = format!("reserved: {} {numbers}", reserved.surveyed.series);
            Ok(text([vec![first], notes].concat(), &reserved.surveyed.gaps, "number list"))
        })
        .await
    }

    #[tool(
        description = "List the open tasks with the status of each and what blocks it, or show one with its body \
                       and notes, its log or its diff.",
        annotations(read_only_hint = true)
    )]
    async fn tasks(&self, Parameters(input): Parameters<TasksInput>, context: Context) -> CallToolResult {
        self.answer(&context, &input.folder.clone(), 0, |client| input.run(client)).await
    }

    #[tool(
        description = "Add a task, or import many, to the queue that all machines share. Name the paths that it will \
                       change, so that it never runs beside a task that overlaps it.",
        annotations(destructive_hint = false)
    )]
    async fn task_add(&self, Parameters(input): Parameters<TaskAdd>, context: Context) -> CallToolResult {
        self.answer(&context, &input.folder.clone(), 0, |client| input.run(client)).await
    }

    #[tool(
        description = "Take the best ready task that collides with nothing, with an exclusive claim on its paths, and \
                       get its brief. With nothing to take, the answer says what blocks each task.",
        annotations(destructive_hint = false)
    )]
    async fn task_take(&self, Parameters(input): Parameters<TaskTake>, context: Context) -> CallToolResult {
        self.answer(&context, &input.folder.clone(), input.wait_seconds, |client| input.run(client)).await
    }

    #[tool(
        description = "Add a note to a task, make it ready, give it back, retry, defer or end it. `ask` puts a question \
                       to a person; stop work on the task until the answer. `done` needs a commit that is on \
                       the base branch, and is refused otherwise."
    )]
    async fn task_update(&self, Parameters(input): Parameters<TaskUpdate>, context: Context) -> CallToolResult {
        self.answer(&context, &input.folder.clone(), 0, |client| input.run(client)).await
    }

    #[tool(
        description = "Write to another session on any machine, or to whoever holds a seat. The message is kept until \
                       it is read, and the answer says if the recipient is idle or away.",
        annotations(destructive_hint = false)
    )]
    async fn send(&self, Parameters(input): Parameters<SendInput>, context: Context) -> CallToolResult {
        let SendInput { session, seat, text: message, folder } = input;
        self.answer(&context, &folder, 0, move |client| {
            if session.is_empty() == seat.is_empty() {
                return Err(Problem::usage("a message has one recipient", "give either session or seat"));
            }
            let seat = Wanted { seats: Vec::from_iter((!seat.is_empty()).then_some(seat)), ..Wanted::default() };
            Ok(text(vec![describe::sent(&client.send(session, &seat, message)?)], &[], "board"))
        })
        .await
    }

    #[tool(
        description = "Read the messages that other sessions sent you, and meshctl's notices, such as a lost claim. \
                       Each is shown once.",
        annotations(destructive_hint = false)
    )]
    async fn inbox(&self, Parameters(input): Parameters<InboxInput>, context: Context) -> CallToolResult {
        self.answer(&context, &WorkingFolder::default(), input.wait_seconds, move |client| {
            let inbox = client.inbox(input.wait_seconds > 0, INBOX_BYTES)?;
            client.mark_read(&inbox.messages)?;
            Ok(if inbox.messages.is_empty() {
                "no messages".into()
            } else {
                page::messages(&inbox.messages, inbox.more)
            })
        })
        .await
    }
}

fn require_targets(wanted: &Wanted) -> Result<()> {
    let is_empty = wanted.paths.is_empty() && wanted.seats.is_empty();
    if is_empty { Err(Problem::usage("no path or seat was named", "give paths or seats, as lists")) } else { Ok(()) }
}

fn quote_intents<'a>(claims: impl IntoIterator<Item = &'a mut Claim>) {
    claims.into_iter().filter(|claim| !claim.intent.is_empty()).for_each(|claim| claim.intent = quoted(&claim.intent));
}

/// What to do about a refusal, with these tools.
fn next_step(reply: &ClaimReply) -> Option<String> {
    let remedies = describe::Remedies {
        wait: "work on something else, or claim again with wait_seconds to queue",
        take_over: "claim again with take_over",
        write: &|holder| format!("ask the holder with send (session {})", quoted(holder)),
    };
    describe::next_step(reply, remedies)
}
