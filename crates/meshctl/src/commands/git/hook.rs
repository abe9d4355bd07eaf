use std::ffi::OsString;
use std::process::ExitCode;

use mesh_client::{Client, Result};
use mesh_core::problem::{Code, Exit, Problem};

use super::check;
use crate::commands::{Context, DONE, exit_if};

/// What the hooks that `setup git` installs run
#[derive(clap::Args)]
pub struct Args {
    hook: Hook,
    /// What git passed to the hook
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    from_git: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Hook {
    PreCommit,
    PrePush,
    MergeOpened,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let client = Client::for_git_hook(cx.client.options.clone())?;
        let cx = &Context { client, out: cx.out.clone() };
        cx.client.restore_git_hooks();
        let (checked, what) = match self.hook {
            Hook::PreCommit => (cx.client.check_commit()?, "commit"),
            Hook::PrePush => {
                let input = pushed_refs()?;
                let checked = cx.client.check_push(&input)?;
                if !checked.refused {
                    cx.client.upload_lfs_objects(&self.from_git, &input)?;
                }
                (checked, "push")
            }
            Hook::MergeOpened => return cx.client.note_merge_start().and(DONE),
        };
        cx.out.note(|text| {
            if checked.refused {
                text.alarm(format!("meshctl stopped this {what}"));
            }
            check::write(text, cx, &checked);
            text.lines(cx.client.config_warnings().iter().map(|warning| format!("warning: {warning}")));
        });
        exit_if(checked.refused, Exit::Refused)
    }
}

/// Room for a mirror's million refs.
const LARGEST_PUSH: usize = 256 << 20;

fn pushed_refs() -> Result<String> {
    let input = mesh_os::input::read(std::io::stdin(), LARGEST_PUSH).map_err(|error| {
        Problem::of(Code::Unreadable, format!("cannot read what git is pushing: {error}"), "push again")
            .exiting(Exit::Error)
    })?;
    Ok(String::from_utf8_lossy(&input).into_owned())
}
