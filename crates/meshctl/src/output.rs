//! The only way to the terminal. Whatever passes through is text, and cannot steer it.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::builder::styling::{AnsiColor, Style};
use comfy_table::{ContentArrangement, Table, presets};
use mesh_core::problem::Problem;
use mesh_core::text::{clip, printable, steers_terminal};
use mesh_git::{Progress, ProgressFn};
use serde::Serialize;

const CLEAR_LINE: &str = "\r\x1b[K";
/// The most that a cell may take of a row that cannot wrap, unless it is the last.
const CELL_ON_SCREEN: usize = 26;
/// A scan shows progress only once it has taken this long.
const NOTICEABLE: Duration = Duration::from_millis(400);

#[derive(Clone)]
pub struct Output {
    pub json: bool,
    shows_progress: Arc<AtomicBool>,
}

/// Lines for a person to read.
pub struct Text {
    shown: String,
    colour: bool,
    width: Option<u16>,
    /// Set for a frame of a live view, in which nothing wraps and no line is left empty.
    height: Option<usize>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, shows_progress: Arc::default() }
    }

    /// Prints `document` as JSON, or else what `write` makes of it.
    pub fn show(&self, document: &impl Serialize, write: impl FnOnce(&mut Text)) {
        let shown = if self.json { json_line(document) } else { Text::for_stream(stdout()).filled_by(write) };
        self.print(&shown);
    }

    /// Prints a file that meshctl itself wrote, with its tabs as they are. It must hold nobody else's text.
    pub fn show_own(&self, file: &str) {
        if self.json { self.print(&json_line(&serde_json::json!({ "text": file }))) } else { self.print(file) }
    }

    /// Prints anyone's text with its lines and tabs, and every other control character spelt out.
    pub fn show_with_tabs(&self, text: &str) {
        let safe = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n";
        self.print(&text.split_terminator('\n').map(safe).collect::<String>());
    }

    fn print(&self, shown: &str) {
        self.clear_progress();
        if stdout().write_all(shown.as_bytes()).and_then(|()| stdout().flush()).is_err() {
            // The reader has gone, as `head` does. A shell reports the same of a program that SIGPIPE ended.
            std::process::exit(141);
        }
    }

    /// For a person, beside the answer and whatever its format.
    pub fn note(&self, write: impl FnOnce(&mut Text)) {
        self.clear_progress();
        drop(stderr().write_all(Text::for_stream(stderr()).filled_by(write).as_bytes()));
    }

    /// Whether a person is there to read a question and to answer it.
    pub fn is_interactive(&self) -> bool {
        !self.json && stdin().is_terminal() && stdout().is_terminal()
    }

    /// A question, with the cursor left behind it.
    pub fn prompt(&self, question: &str) {
        self.print(&format!("{} ", printable(question)));
    }

    pub fn fail(&self, problem: &Problem) -> ExitCode {
        if self.json {
            self.show(&serde_json::json!({ "error": problem }), |_| {});
        } else {
            self.note(|text| {
                text.line(format!("error: {}", problem.message));
                text.line(format!("hint: {}", problem.hint));
            });
        }
        ExitCode::from(problem.exit as u8)
    }

    /// Whether a person is looking at a terminal that can be redrawn.
    pub fn is_screen(&self) -> bool {
        !self.json && is_capable(&stdout())
    }

    /// Replaces what the screen shows. Elsewhere it is `show`, with an empty line after each text.
    pub fn frame(&self, document: &impl Serialize, write: impl FnOnce(&mut Text)) {
        if !self.is_screen() {
            return self.show(document, |text| {
                write(text);
                text.line("");
            });
        }
        let rows = rustix::termios::tcgetwinsize(stdout()).ok().map(|size| size.ws_row).filter(|rows| *rows > 1);
        // The last row is the cursor's.
        let height = usize::from(rows.unwrap_or(24) - 1);
        let frame = Text { height: Some(height), ..Text::for_stream(stdout()) }.filled_by(write);
        let lines: String = frame.lines().take(height).map(|line| format!("{CLEAR_LINE}{line}\n")).collect();
        // Drawn over the last frame, which does not flicker, and with wrapping off, since some characters are wide.
        self.print(&format!("\x1b[H\x1b[?7l{lines}\x1b[J\x1b[?7h"));
    }

    /// Shows how far a long scan has come, if someone is watching.
    pub fn progress(&self) -> Option<ProgressFn> {
        let began = Instant::now();
        let is_shown = self.shows_progress.clone();
        let show = move |Progress { step, done, total }| {
            if began.elapsed() >= NOTICEABLE {
                let of = total.map(|total| format!(" of {total}")).unwrap_or_default();
                drop(write!(stderr(), "{CLEAR_LINE}{step}: {done}{of}"));
                is_shown.store(true, Ordering::Relaxed);
            }
        };
        is_capable(&stderr()).then(|| Arc::new(show) as ProgressFn)
    }

    /// Says how far a long wait has come: over the last such line on a terminal, and on a line of its own in a log.
    pub fn step(&self, line: &str) {
        if !is_capable(&stderr()) {
            return self.note(|text| text.line(line));
        }
        drop(write!(stderr(), "{CLEAR_LINE}{}", printable(line)));
        self.shows_progress.store(true, Ordering::Relaxed);
    }

    fn clear_progress(&self) {
        if self.shows_progress.swap(false, Ordering::Relaxed) {
            drop(stderr().write_all(CLEAR_LINE.as_bytes()));
        }
    }
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

/// JSON leaves some characters raw that a terminal would act on.
fn json_line(document: &impl Serialize) -> String {
    let json = serde_json::to_string(document)
        .unwrap_or_else(|error| serde_json::json!({ "error": error.to_string() }).to_string());
    let mut line = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if steers_terminal(c) { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    line + "\n"
}

impl Text {
    fn for_stream(stream: impl IsTerminal + std::os::fd::AsFd) -> Self {
        let colour = is_capable(&stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let width = rustix::termios::tcgetwinsize(stream).ok().map(|size| size.ws_col).filter(|columns| *columns > 0);
        Self { shown: String::new(), colour, width, height: None }
    }

    /// How many more lines the screen has room for, in a frame of a live view.
    pub fn room(&self) -> Option<usize> {
        self.height.map(|height| height.saturating_sub(self.shown.lines().count()))
    }

    fn filled_by(mut self, write: impl FnOnce(&mut Self)) -> String {
        write(&mut self);
        self.shown
    }

    /// One line. Line breaks and other control characters in it are spelt out.
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.styled(line.as_ref(), Style::new());
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        lines.into_iter().for_each(|line| self.line(line));
    }

    pub fn heading(&mut self, line: impl AsRef<str>) {
        self.shown += if self.shown.is_empty() || self.height.is_some() { "" } else { "\n" };
        self.title(line);
    }

    /// A heading with no empty line above it.
    pub fn title(&mut self, line: impl AsRef<str>) {
        self.styled(line.as_ref(), Style::new().bold());
    }

    pub fn alarm(&mut self, line: impl AsRef<str>) {
        self.styled(line.as_ref(), AnsiColor::Red.on_default().bold());
    }

    fn styled(&mut self, line: &str, style: Style) {
        let style = if self.colour { style } else { Style::new() };
        let most = self.height.and(self.width).map_or(usize::MAX, |width| usize::from(width) - 1);
        self.shown += &format!("{style}{}{style:#}\n", clip(&printable(line), most));
    }

    /// Aligned columns, wrapped to the terminal's width. In a pipe each row stays on one line.
    pub fn table(&mut self, rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        let wraps = self.height.is_none();
        for row in rows {
            let most = |column: usize| if wraps || column + 1 == row.len() { usize::MAX } else { CELL_ON_SCREEN };
            let cells = row.iter().enumerate().map(|(column, cell)| clip(&printable(cell), most(column)).into_owned());
            table.add_row(cells.collect::<Vec<_>>());
        }
        table.column_iter_mut().for_each(|column| _ = column.set_padding((2, 0)));
        self.width.filter(|_| wraps).map(|width| table.set_width(width));
        table.lines().for_each(|line| self.line(line.trim_end()));
    }
}
