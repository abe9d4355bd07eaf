//! A program's arguments, split into flags and operands.

use lexopt::Arg;

/// The flags of one program that take a value, spelt with their dashes.
#[derive(Default)]
pub struct Flags {
    pub with_value: &'static [&'static str],
    /// Those whose value, if there is one, is joined to them.
    pub with_suffix: &'static [&'static str],
    /// The first operand ends the flags, as for a program that runs another.
    pub come_first: bool,
}

#[derive(Default)]
pub struct Arguments {
    /// Each with its dashes, and its value if it has one.
    flags: Vec<(String, Option<String>)>,
    pub operands: Vec<String>,
}

impl Flags {
    pub fn with_value(with_value: &'static [&'static str]) -> Self {
        Self { with_value, ..Self::default() }
    }

    pub fn read(&self, words: &[String]) -> Arguments {
        let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
        let mut parser = lexopt::Parser::from_args(words);
        let mut arguments = Arguments::default();

        while let Ok(Some(argument)) = parser.next() {
            let flag = match argument {
                Arg::Short(letter) => format!("-{letter}"),
                Arg::Long(name) => format!("--{name}"),
                Arg::Value(operand) => {
                    arguments.operands.push(text(operand));
                    if self.come_first {
                        arguments.operands.extend(parser.raw_args().into_iter().flatten().map(text));
                    }
                    continue;
                }
            };
            let value = match flag.as_str() {
                flag if self.with_value.contains(&flag) => parser.value().ok(),
                flag if flag.starts_with("--") || self.with_suffix.contains(&flag) => parser.optional_value(),
                _ => None,
            };
            arguments.flags.push((flag, value.map(text)));
        }
        arguments
    }
}

impl Arguments {
    pub fn has(&self, spellings: &[&str]) -> bool {
        self.flags.iter().any(|(flag, _)| spellings.contains(&flag.as_str()))
    }

    pub fn values(&self, spellings: &[&str]) -> Vec<&str> {
        let given = self.flags.iter().filter(|(flag, _)| spellings.contains(&flag.as_str()));
        given.filter_map(|(_, value)| value.as_deref()).collect()
    }
}
