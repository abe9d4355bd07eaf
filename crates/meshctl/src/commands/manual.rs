use std::path::{Path, PathBuf};
use std::process::ExitCode;

use mesh_client::Result;
use mesh_core::problem::{Code, Problem};
use serde_json::json;

use super::{Context, DONE};

const PREFACE: &str = "# Commands\n\n\
    This page is every command's `--help`, then the [error codes](#error-codes).\n\
    To rewrite it, run `cargo run -q -- manual > docs/commands.md`.\n";

const ERROR_CODES_PREFACE: &str = "\n## Error codes\n\n\
    With `--json`, a failure prints `{\"error\":{\"code\",\"message\",\"hint\"}}`. Match on the code: messages may change.\n\
    A later version may add codes.\n\n\
    | Code | Exit | Meaning |\n|---|---|---|\n";

/// Print every command's help as Markdown, or write it as man pages
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl manual --man ~/.local/share/man/man1")]
pub struct Args {
    /// Write a man page for each command into this folder
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let commands = crate::help::public_commands();
        let Some(folder) = self.man else {
            cx.out.show_own(&format!("{PREFACE}{}{}", markdown(&commands, "meshctl"), error_codes()));
            return DONE;
        };
        let path = cx.client.options.dir.join(&folder);
        std::fs::create_dir_all(&path).and_then(|()| write_pages(commands, &path)).map_err(|error| {
            let message = format!("cannot write into {}: {error}", folder.display());
            Problem::of(Code::Unwritable, message, "name a folder of your own, such as ~/.local/share/man/man1")
        })?;
        cx.out.show(&json!({ "folder": folder.to_string_lossy() }), |text| {
            text.line(format!("wrote the man pages into {}", folder.display()));
            text.line("if `man meshctl` does not find them, add the folder above that one to MANPATH");
        });
        DONE
    }
}

fn error_codes() -> String {
    let row = |code: &Code| format!("| `{}` | {} | {} |\n", code.as_str(), code.exit() as u8, code.meaning());
    let rows: String = Code::ALL.iter().map(row).collect();
    format!("{ERROR_CODES_PREFACE}{rows}")
}

fn write_pages(commands: clap::Command, folder: &Path) -> std::io::Result<()> {
    let mut commands = commands.disable_help_subcommand(true);
    commands.build();
    let mut unwritten = vec![commands];
    while let Some(mut command) = unwritten.pop() {
        unwritten.extend(command.get_subcommands().filter(|below| !below.is_hide_set()).cloned());
        let usage = command.render_usage().to_string().replace("Usage: ", "").replace('-', "\\-");
        let manual = clap_mangen::Man::new(command);
        let mut page = Vec::new();
        manual.render(&mut page)?;
        let mut page = String::from_utf8_lossy(&page).replace(".SH EXTRA", ".SH EXAMPLES");
        // clap_mangen's own synopsis lacks the names of values, and `--`.
        if let Some((start, end)) = page.find(".SH SYNOPSIS").zip(page.find(".SH DESCRIPTION")) {
            page.replace_range(start..end, &format!(".SH SYNOPSIS\n{usage}\n"));
        }
        std::fs::write(folder.join(manual.get_filename()), page)?;
    }
    Ok(())
}

/// The options of every command stand once, at the top, and the text does not depend on the terminal's width.
fn markdown(command: &clap::Command, name: &str) -> String {
    let bare = |command: clap::Command| command.term_width(100).disable_help_flag(true).disable_help_subcommand(true);
    let command = command.clone().mut_subcommands(|below| {
        // This builds it, with none of its parent's options.
        let mut below = bare(below);
        below.render_usage();
        below
    });
    let help = bare(command.clone()).bin_name(name).render_help().to_string();
    let level = if name.split(' ').count() > 2 { "###" } else { "##" };
    let below = command.get_subcommands().map(|below| markdown(below, &format!("{name} {}", below.get_name())));
    let help: Vec<_> = help.trim_end().lines().map(str::trim_end).collect();
    format!("\n{level} {name}\n\n```text\n{}\n```\n{}", help.join("\n"), below.collect::<String>())
}
