//! Command lines as `getopt` reads them: options may be joined, repeat, and follow operands.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use bytes::Bytes;
use lexopt::Arg;
use qorum_common::BadValue;

use crate::failure::Failure;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Arguments {
    /// Each letter with its value, which is empty for a flag.
    pub options: Vec<(char, Vec<u8>)>,
    /// Each long option, at most once, with its value, which is empty only for a flag.
    pub long: Vec<(&'static str, String)>,
    pub operands: Vec<OsString>,
    /// What follows `--`.
    pub after_dashes: Option<Vec<OsString>>,
}

impl Arguments {
    /// In `letters`, a colon follows each option that takes a value.
    pub fn parse(words: Vec<OsString>, letters: &str) -> Result<Self, Failure> {
        Self::parse_up_to(words, letters, usize::MAX)
    }

    /// After so many operands, the next begins a command, as if `--` stood before it.
    pub fn parse_up_to(words: Vec<OsString>, letters: &str, operands: usize) -> Result<Self, Failure> {
        Self::read(words, letters, &[], operands)
    }

    /// In `long`, `=` follows each name that takes a value.
    pub fn parse_with_long(
        words: Vec<OsString>,
        letters: &str,
        long: &[&'static str],
    ) -> Result<Self, Failure> {
        Self::read(words, letters, long, usize::MAX)
    }

    fn read(
        words: Vec<OsString>,
        letters: &str,
        long: &[&'static str],
        operands: usize,
    ) -> Result<Self, Failure> {
        let mut arguments = Self::default();
        let mut parser = lexopt::Parser::from_args(words);
        parser.set_short_equals(false);
        loop {
            if let Some(mut rest) = parser.try_raw_args()
                && rest.next_if(|word| word == "--").is_some()
            {
                arguments.after_dashes = Some(rest.collect());
                return Ok(arguments);
            }
            match parser.next().map_err(|error| Failure::usage(error, ""))? {
                None => return Ok(arguments),
                Some(Arg::Value(program)) if arguments.operands.len() == operands => {
                    let rest = parser.try_raw_args().into_iter().flatten();
                    arguments.after_dashes = Some([program].into_iter().chain(rest).collect());
                    return Ok(arguments);
                }
                Some(Arg::Value(operand)) => arguments.operands.push(operand),
                Some(Arg::Short(letter)) => {
                    arguments.options.push((letter, value(&mut parser, letter, letters)?))
                }
                Some(Arg::Long(name)) => {
                    let Some(known) = long.iter().find(|known| known.trim_end_matches('=') == name) else {
                        let advice = match long {
                            [] => "options are single letters after one dash",
                            _ => "--help lists the options",
                        };
                        return Err(Failure::usage(format!("unrecognized option '--{name}'"), advice));
                    };
                    arguments.add_long(&mut parser, known)?;
                }
            }
        }
    }

    /// A repeated or empty value is refused, since guessing could widen what a command acts on.
    fn add_long(&mut self, parser: &mut lexopt::Parser, known: &'static str) -> Result<(), Failure> {
        let name = known.trim_end_matches('=');
        if self.has_long(name) {
            return Err(Failure::usage(format!("option '--{name}' is given twice"), "give it once"));
        }
        let mut value = OsString::new();
        if name != known {
            value = parser.value().ok().filter(|value| !value.is_empty()).ok_or_else(|| {
                Failure::usage(
                    format!("option '--{name}' requires an argument"),
                    format!("give a value after --{name}"),
                )
            })?;
        }
        self.long.push((name, value.display().to_string()));
        Ok(())
    }

    pub fn has_long(&self, name: &str) -> bool {
        self.long_value(name).is_some()
    }

    pub fn long_value(&self, name: &str) -> Option<&str> {
        self.long.iter().find(|(given, _)| *given == name).map(|(_, value)| value.as_str())
    }

    pub fn long_as<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, BadValue>,
    ) -> Result<Option<T>, Failure> {
        self.long_value(name).map(parse).transpose().map_err(|why| Failure::illegal_long_value(name, why))
    }

    /// All the operands, for commands whose operands are names. Tools leave `qsub`'s line end on an id.
    pub fn take_names(&mut self) -> Vec<String> {
        let operands = self.operands.drain(..).chain(self.after_dashes.take().unwrap_or_default());
        operands.map(|name| name.to_string_lossy().trim_ascii().to_owned()).collect()
    }

    pub fn take_command(&mut self) -> Vec<Bytes> {
        self.after_dashes.take().unwrap_or_default().into_iter().map(|word| word.into_vec().into()).collect()
    }

    pub fn has(&self, letter: char) -> bool {
        self.last(letter).is_some()
    }

    pub fn last(&self, letter: char) -> Option<&[u8]> {
        self.options.iter().rfind(|(given, _)| *given == letter).map(|(_, value)| value.as_slice())
    }
}

fn value(parser: &mut lexopt::Parser, letter: char, letters: &str) -> Result<Vec<u8>, Failure> {
    match letters.split_once(letter).filter(|_| letter != ':') {
        None => Err(Failure::usage(format!("invalid option -- '{letter}'"), "--help lists the options")),
        Some((_, rest)) if !rest.starts_with(':') => Ok(Vec::new()),
        Some(_) => parser.value().map(OsString::into_vec).map_err(|_| {
            Failure::usage(
                format!("option requires an argument -- '{letter}'"),
                format!("give a value after -{letter}"),
            )
        }),
    }
}

#[cfg(test)]
pub fn words(line: &str) -> Vec<OsString> {
    line.split_whitespace().map(OsString::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_joined_glued_and_mixed_with_operands() {
        let arguments = Arguments::parse(words("-fxN=a 7 -N -- - -- run -f"), "fxN:").unwrap();
        let options =
            [('f', ""), ('x', ""), ('N', "=a"), ('N', "--")].map(|(letter, value)| (letter, value.into()));
        assert_eq!(arguments.options, options);
        assert_eq!(arguments.operands, words("7 -"));
        assert_eq!(arguments.after_dashes, Some(words("run -f")));
    }

    #[test]
    fn long_options_take_one_value_that_is_not_empty() {
        let parse = |line| Arguments::parse_with_long(words(line), "", &["user=", "name=", "yes"]);
        let expected =
            [("user", "ana"), ("name", "a=b"), ("yes", "")].map(|(name, value)| (name, value.into()));
        assert_eq!(parse("--user ana --name=a=b --yes").unwrap().long, expected);
        for line in ["--user", "--user=", "--user a --user b", "--yes=no", "--use a"] {
            assert_eq!(parse(line).unwrap_err().status, 2, "{line}");
        }
    }

    #[test]
    fn mistakes_get_the_messages_of_getopt() {
        let message = |line| Arguments::parse(words(line), "fN:").unwrap_err().message;
        assert_eq!(message("-fq"), "invalid option -- 'q'");
        assert_eq!(message("-:"), "invalid option -- ':'");
        assert_eq!(message("-N"), "option requires an argument -- 'N'");
        assert_eq!(message("--full"), "unrecognized option '--full'");
    }
}
