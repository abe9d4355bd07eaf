use std::process::ExitCode;
use std::time::Duration;

use mesh_client::Result;
use mesh_client::tasks::{TakeOptions, TaskAction, describe as words};
use mesh_core::problem::Exit;
use mesh_core::time::parse_duration;
use mesh_proto::TaskReply;

use self::fields::Fields;
use super::{Context, DONE, exit_if};

mod clean;
mod diff;
mod fields;
mod import;
pub(super) mod list;
mod log;

/// Write down work, and hand it out so that no two sessions collide
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl task add \"Parse dates\" --path src/dates/ --ready")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a task; it is a draft, and never handed out, until it is ready
    #[command(after_help = "Example: meshctl task add \"Parse dates\" --path src/dates/ --ready")]
    Add {
        /// What is to be done, in a line
        title: String,
        #[command(flatten)]
        fields: Fields,
        /// Hand it out without a separate `task ready`
        #[arg(long)]
        ready: bool,
        /// The task that it is a part of, which closes with its last child
        #[arg(long, value_name = "ID")]
        parent: Option<u64>,
    },
    /// Change a task that is not taken; --path and --after replace the earlier ones
    #[command(after_help = "Example: meshctl task edit 12 --priority high")]
    Edit {
        /// The task's number
        id: u64,
        /// A new title
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        fields: Fields,
        /// Remove every path
        #[arg(long, conflicts_with = "paths")]
        no_paths: bool,
        /// Remove every dependency
        #[arg(long, conflicts_with = "after")]
        no_after: bool,
    },
    /// Let a draft be handed out
    #[command(after_help = "Example: meshctl task ready 12")]
    Ready {
        /// The task's number
        id: u64,
    },
    /// List the open tasks, and what blocks each
    #[command(after_help = "Example: meshctl task list --all")]
    List {
        /// Closed ones too
        #[arg(long)]
        all: bool,
    },
    /// Show a task with its body and notes
    #[command(after_help = "Example: meshctl task show 12 --brief")]
    Show {
        /// The task's number
        id: u64,
        /// As the brief that a worker gets
        #[arg(long)]
        brief: bool,
    },
    /// Take the best task that collides with nothing, with an exclusive claim on its paths
    #[command(after_help = "Example: meshctl task take --wait")]
    Take {
        /// This task, rather than the best
        id: Option<u64>,
        /// Sleep until there is one
        #[arg(long)]
        wait: bool,
        /// The TTL of its claim [default: 2m]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        ttl: Option<Duration>,
        /// The process that works on it [default: the agent's]
        #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
        pid: Option<u32>,
    },
    /// Send a task's brief to an agent session that is idle
    #[command(after_help = "Example: meshctl task offer 12 --any-idle")]
    Offer {
        /// The task's number
        id: u64,
        /// The session to offer it to
        #[arg(id = "recipient", value_name = "SESSION", required_unless_present = "any_idle")]
        recipient: Option<String>,
        /// To whichever has been idle longest
        #[arg(long, conflicts_with = "recipient")]
        any_idle: bool,
    },
    /// Add a note, which whoever takes the task next will read
    #[command(after_help = "Example: meshctl task note 12 \"the parser is done; time zones remain\"")]
    Note {
        /// The task's number
        id: u64,
        /// The note
        #[arg(required_unless_present = "message")]
        text: Option<String>,
        /// The same as TEXT
        #[arg(short, long, value_name = "TEXT", conflicts_with = "text", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Give a task back, or take it from its holder, whose worker is stopped
    #[command(after_help = "Example: meshctl task drop 12 -m \"the laptop is gone\"")]
    Drop {
        #[command(flatten)]
        ending: Ending,
        /// Make it a draft, so that it is not handed out again
        #[arg(long)]
        draft: bool,
    },
    /// Give a task back, and never be offered it again
    #[command(after_help = "Example: meshctl task decline 12 -m \"it needs a GPU\"")]
    Decline(Ending),
    /// Close a task whose commit is on the base; exits 3 if it is not
    #[command(after_help = "Example: meshctl task done 12 --commit HEAD")]
    Done {
        #[command(flatten)]
        ending: Ending,
        /// The commit that holds the work
        #[arg(long, value_name = "SHA")]
        commit: String,
    },
    /// Close a task with no commit
    #[command(after_help = "Example: meshctl task close 12 -m \"task 9 covers it\"")]
    Close(Ending),
    /// Give a task that failed, asks or is deferred all its attempts again
    #[command(after_help = "Example: meshctl task retry 12")]
    Retry {
        /// The task's number
        #[arg(required_unless_present = "failed")]
        id: Option<u64>,
        /// Every task that has failed
        #[arg(long, conflicts_with = "id")]
        failed: bool,
    },
    /// Keep a task from being handed out for a while; a worker that has it is stopped
    #[command(after_help = "Example: meshctl task defer 12 --for 8h")]
    Defer {
        /// The task's number
        id: u64,
        /// How long
        #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
        span: Duration,
    },
    /// Ask a person about a task, which frees its worker's slot until the answer
    #[command(after_help = "Example: meshctl task ask 12 \"should dates be in UTC?\"")]
    Ask {
        /// The task's number
        id: u64,
        /// The question
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Answer a task's question, so that work on it goes on
    #[command(after_help = "Example: meshctl task answer 12 \"yes, always UTC\"")]
    Answer {
        /// The task's number
        id: u64,
        /// The answer, which the next worker reads in its brief
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    Import(import::Args),
    Log(log::Args),
    Diff(diff::Args),
    Clean(clean::Args),
}

#[derive(clap::Args)]
struct Ending {
    /// The task's number
    id: u64,
    /// The reason, which is kept as a note
    #[arg(short = 'm', long, allow_hyphen_values = true)]
    why: Option<String>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let client = &cx.client;
        let end = |Ending { id, why }, action| client.change_task(id, action, &why.unwrap_or_default());
        let in_full = matches!(self.action, Action::Show { .. } | Action::Take { .. });
        let reply = match self.action {
            Action::Add { title, fields, ready, parent } => {
                client.add_task_under(parent, fields.read(cx, Some(title))?, ready)?
            }
            Action::Edit { id, title, fields, no_paths, no_after } => {
                let mut fields = fields.read(cx, title)?;
                fields.paths = fields.paths.or(no_paths.then(Vec::new));
                fields.after = fields.after.or(no_after.then(Vec::new));
                client.edit_task(id, fields)?
            }
            Action::Ready { id } => client.change_task(id, TaskAction::Ready, "")?,
            Action::List { all } => return list::run(cx, all),
            Action::Show { id, brief: true } => return brief(cx, client.task(id)?),
            Action::Show { id, .. } => client.task(id)?,
            Action::Take { id, wait, ttl, pid } => client.take_task(&TakeOptions { id, wait, ttl, pid })?,
            Action::Offer { id, recipient, .. } => client.offer_task(id, recipient)?,
            Action::Note { id, text, message } => end(Ending { id, why: text.or(message) }, TaskAction::Note)?,
            Action::Drop { ending, draft } => end(ending, if draft { TaskAction::Draft } else { TaskAction::Drop })?,
            Action::Decline(ending) => end(ending, TaskAction::Decline)?,
            Action::Close(ending) => end(ending, TaskAction::Close)?,
            Action::Retry { id: Some(id), .. } => client.retry_task(id)?,
            Action::Retry { id: None, .. } => return retry_failed(cx),
            Action::Defer { id, span } => client.defer_task(id, span)?,
            Action::Ask { id, text } => client.ask_about_task(id, &text)?,
            Action::Answer { id, text } => client.answer_task(id, &text)?,
            Action::Import(args) => return args.run(cx),
            Action::Log(args) => return args.run(cx),
            Action::Diff(args) => return args.run(cx),
            Action::Clean(args) => return args.run(cx),
            Action::Done { ending, commit } => {
                let verified = client.finish_task(ending.id, &commit, &ending.why.unwrap_or_default())?;
                cx.out.show(&verified, |text| text.lines(words::verified(&verified)));
                return exit_if(verified.reply.outcome == "refused", Exit::Refused);
            }
        };
        cx.out.show(&reply, |text| text.lines(words::reply(&reply, in_full)));
        exit_if(reply.outcome == "refused", Exit::Refused)
    }
}

fn retry_failed(cx: &Context) -> Result<ExitCode> {
    let list = cx.client.retry_failed_tasks()?;
    cx.out.show(&list, |text| {
        text.lines(list.tasks.iter().map(words::headline));
        text.lines(list.tasks.is_empty().then_some("no task has failed"));
        text.lines(mesh_client::describe::gaps(&list.gaps));
    });
    DONE
}

fn brief(cx: &Context, reply: TaskReply) -> Result<ExitCode> {
    let brief = cx.client.brief(&reply.task.clone().unwrap_or_default())?;
    let document = serde_json::json!({ "task": reply.task, "brief": brief, "gaps": reply.gaps });
    cx.out.show(&document, |text| text.lines(brief.replace('\t', "    ").lines()));
    DONE
}
