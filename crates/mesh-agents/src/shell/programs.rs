//! What the usual programs write, given their arguments.

use super::arguments::{Arguments, Flags};
use super::files::{self, Destination};
use super::git;
use super::words::{Scope, UNKNOWN};
use crate::tool::{Change, ToolCall, patch};

/// One program with its arguments, once any that merely run it have been taken off.
pub struct Invocation<'a> {
    pub name: String,
    arguments: Vec<String>,
    /// The text on its standard input, if that is known.
    input: Option<&'a str>,
    /// Where `env -C` sends it.
    folder: Option<String>,
}

impl<'a> Invocation<'a> {
    pub fn new(words: &[String], input: Option<&'a str>) -> Self {
        /// More than any real command has.
        const MOST_WRAPPERS: usize = 8;

        let mut invocation = Self { name: String::new(), arguments: words.to_vec(), input, folder: None };
        for _ in 0..MOST_WRAPPERS {
            let Some((program, arguments)) = invocation.arguments.split_first() else { break };
            invocation.name = program.rsplit('/').next().unwrap_or_default().to_owned();
            invocation.arguments = arguments.to_vec();
            if !invocation.unwrap() {
                break;
            }
        }
        invocation
    }

    /// If this program runs another, leaves that one's words as the arguments and returns true.
    fn unwrap(&mut self) -> bool {
        let with_value: &[&str] = match self.name.as_str() {
            "command" | "builtin" | "exec" | "nohup" | "time" => &[],
            "env" => &["-u", "--unset", "-C", "--chdir"],
            "nice" => &["-n", "--adjustment"],
            "sudo" => &["-u", "--user", "-g", "--group"],
            "timeout" => &["-k", "--kill-after", "-s", "--signal"],
            "xargs" => &["-I", "-n", "-P", "-L", "-d"],
            _ => return false,
        };
        let read = Flags { with_value, come_first: true, ..Flags::default() }.read(&self.arguments);
        if self.name == "command" && read.has(&["-v", "-V"]) {
            return false;
        }

        self.folder = read.values(&["-C", "--chdir"]).pop().map(str::to_owned).or(self.folder.take());
        let placeholder = read.values(&["-I"]).pop().map(str::to_owned);
        let words = read.operands.into_iter().skip(usize::from(self.name == "timeout"));
        self.arguments = words.skip_while(|word| word.contains('=')).collect();
        match placeholder {
            Some(placeholder) => self.arguments.iter_mut().for_each(|word| *word = word.replace(&placeholder, UNKNOWN)),
            None if self.name == "xargs" => self.arguments.push(UNKNOWN.to_owned()),
            None => {}
        }
        true
    }

    /// What it prints, if that is known.
    pub fn output(&self) -> Option<String> {
        let is_plain = |word: &String| !word.starts_with('-') && !word.contains(UNKNOWN) && !word.contains('\\');
        match self.name.as_str() {
            "" | ":" | "true" => Some(String::new()),
            "cat" | "tee" if self.name == "tee" || self.arguments.is_empty() => self.input.map(str::to_owned),
            "echo" if self.arguments.iter().all(is_plain) => Some(self.arguments.join(" ") + "\n"),
            _ => None,
        }
    }

    /// The script that it runs, if it is a shell.
    pub fn script(&self) -> Option<String> {
        let script = match self.name.as_str() {
            "eval" => self.arguments.join(" "),
            "sh" | "bash" | "dash" | "zsh" => {
                let read = Flags { with_value: &["-o"], come_first: true, ..Flags::default() }.read(&self.arguments);
                match read.operands.first() {
                    Some(script) if read.has(&["-c"]) => script.clone(),
                    Some(_) => return None,
                    None => self.input?.to_owned(),
                }
            }
            _ => return None,
        };
        // The parser would take this character for the end of the script.
        Some(script.replace(UNKNOWN, "$(unknown)"))
    }

    /// Adds to `call` what it does, and follows a `cd` in `scope`.
    pub fn run(&self, scope: &mut Scope, call: &mut ToolCall) {
        let operands = || Flags::default().read(&self.arguments).operands;
        match self.name.as_str() {
            "cd" | "pushd" => {
                let folder = operands().pop().unwrap_or_else(|| scope.variable("HOME"));
                scope.change_folder(&folder);
            }
            "popd" => scope.change_folder("-"),
            "read" => operands().iter().for_each(|variable| scope.set(variable, UNKNOWN.to_owned())),
            _ => {
                let mut scope = scope.clone();
                self.folder.iter().for_each(|folder| scope.change_folder(folder));
                files::visit(call, &scope, &self.arguments);
                self.write(&scope, call);
            }
        }
    }

    fn write(&self, scope: &Scope, call: &mut ToolCall) {
        let read = |with_value| Flags::with_value(with_value).read(&self.arguments);
        let mut write_all = |words: &[String], change: Change| {
            words.iter().for_each(|word| files::write(call, scope, word, change.clone()));
        };

        match self.name.as_str() {
            "sed" | "gsed" => sed(&self.arguments).into_iter().for_each(|(files, change)| write_all(&files, change)),
            "perl" => write_all(&perl(&self.arguments), Change::Unknown),
            "tee" => {
                let tee = read(&[]);
                write_all(&tee.operands, Change::printed(self.output(), tee.has(&["-a", "--append"])));
            }
            "touch" => {
                write_all(&read(&["-d", "--date", "-r", "--reference", "-t"]).operands, Change::Append("".into()))
            }
            "truncate" => write_all(&read(&["-s", "--size", "-r", "--reference"]).operands, Change::Overwrite),
            "dd" => {
                let outputs = self.arguments.iter().filter_map(|word| word.strip_prefix("of=")).map(str::to_owned);
                write_all(&outputs.collect::<Vec<_>>(), Change::Unknown);
            }
            "rm" | "unlink" => {
                let rm = read(&[]);
                let is_recursive = rm.has(&["-r", "-R", "--recursive"]);
                rm.operands.iter().for_each(|word| files::remove(call, scope, word, is_recursive));
            }
            "mv" | "cp" | "install" => {
                let read = read(&["-t", "--target-directory", "-S", "--suffix", "-m", "--mode", "-o", "-g"]);
                // `install -d` only makes folders.
                if self.name != "install" || !read.has(&["-d"]) {
                    transfer(&read, self.name == "mv", scope, call);
                }
            }
            "apply_patch" | "applypatch" => {
                let text = self.arguments.first().map(String::as_str).or(self.input).unwrap_or_default();
                for write in patch::writes(text) {
                    files::write(call, scope, &write.path.to_string_lossy(), write.change);
                }
            }
            "git" => git::run(&self.arguments, scope, call),
            "meshctl" => claim(&self.arguments, scope, call),
            _ => {}
        }
    }
}

/// For `mv` and `cp`.
pub fn transfer(read: &Arguments, moves: bool, scope: &Scope, call: &mut ToolCall) {
    let (sources, destination) = match read.values(&["-t", "--target-directory"]).pop() {
        Some(word) => (&read.operands[..], Destination { word, is_folder: Some(true) }),
        None => {
            let Some((word, sources)) = read.operands.split_last() else { return };
            (sources, Destination { word, is_folder: read.has(&["-T", "--no-target-directory"]).then_some(false) })
        }
    };
    files::transfer(call, scope, sources, &destination, moves);
}

/// The files that sed changes in place, and how.
fn sed(words: &[String]) -> Option<(Vec<String>, Change)> {
    let flags = Flags { with_suffix: &["-i"], ..Flags::with_value(&["-e", "--expression", "-f", "--file", "-l"]) };
    let read = flags.read(words);
    if !read.has(&["-i", "--in-place"]) {
        return None;
    }
    // On macOS the backup's suffix is a word of its own, and an empty one.
    let mut operands = read.operands.iter().filter(|word| !word.is_empty());
    let mut scripts = read.values(&["-e", "--expression"]);
    let has_script_file = read.has(&["-f", "--file"]);
    if scripts.is_empty() && !has_script_file {
        scripts.push(operands.next()?);
    }

    let modes =
        [["-n", "--quiet", "--silent"], ["-E", "-r", "--regexp-extended"], ["-z", "--null-data", "--zero-terminated"]];
    let modes = modes.iter().filter(|spellings| read.has(*spellings)).map(|spellings| spellings[0].to_owned());
    let arguments: Vec<String> = modes.chain(scripts.iter().map(|script| format!("--expression={script}"))).collect();
    let is_known = !has_script_file && !scripts.iter().any(|script| script.contains(UNKNOWN));
    Some((operands.cloned().collect(), if is_known { Change::Sed(arguments) } else { Change::Unknown }))
}

/// The files that perl changes in place.
fn perl(words: &[String]) -> Vec<String> {
    let read =
        Flags { with_value: &["-e", "-E"], with_suffix: &["-i", "-I", "-M", "-m"], come_first: true }.read(words);
    let script_files = usize::from(!read.has(&["-e", "-E"]));
    if read.has(&["-i"]) { read.operands.into_iter().skip(script_files).collect() } else { Vec::new() }
}

/// The node cannot tell which subagent runs `meshctl claim`, but the hook can.
fn claim(words: &[String], scope: &Scope, call: &mut ToolCall) {
    let with_value = &["-C", "-m", "--intent", "--session", "--seat", "--ttl", "--for", "--pid", "--timeout"];
    let read = Flags::with_value(with_value).read(words);
    let folder = scope.path(read.values(&["-C"]).pop().unwrap_or("."));
    if let (Some(folder), Some((command, paths))) = (folder, read.operands.split_first())
        && command == "claim"
    {
        let known = paths.iter().filter(|path| !path.contains(UNKNOWN));
        call.claims.extend(known.map(|path| (folder.clone(), path.clone())));
    }
}
