//! Parses one `qmgr` command: `VERB OBJECT [NAME,...] [ATTRIBUTE [OP VALUE], ...]`.

use bstr::ByteSlice;
use qorum_common::{attribute, limits, quoted};
use qorum_proto::{Object, Setting, setting::Operation};

use super::quoting;
use crate::{failure::Failure, request};

/// PBS's statuses.
const BAD_VERB: u8 = 1;
const BAD_OBJECT: u8 = 2;
const BAD_SYNTAX: u8 = 4;

#[derive(Debug, PartialEq)]
pub enum Statement {
    On(Target),
    Help,
    Quit,
}

#[derive(Debug, PartialEq)]
pub struct Target {
    pub verb: Verb,
    pub object: Object,
    /// Each is `name`, `name@server` or `@server`.
    pub names: Vec<String>,
    /// Where the verb takes no values, these only name attributes.
    pub settings: Vec<Setting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Delete,
    Set,
    Unset,
    List,
    Print,
}

const VERBS: [(&str, Verb); 6] = [
    ("create", Verb::Create),
    ("delete", Verb::Delete),
    ("set", Verb::Set),
    ("unset", Verb::Unset),
    ("list", Verb::List),
    ("print", Verb::Print),
];
const OBJECTS: [(&str, Object); 5] = [
    ("server", Object::Server),
    ("queues", Object::Queue),
    ("nodes", Object::Node),
    ("resources", Object::Resource),
    ("sched", Object::Sched),
];
const OPERATIONS: [(&str, Operation); 3] =
    [("=", Operation::Set), ("+=", Operation::Add), ("-=", Operation::Subtract)];

pub fn parse(command: &[u8]) -> Result<Statement, Failure> {
    let mut cursor = Cursor(command);
    let word = cursor.word();
    let Some(verb) = find(&word, VERBS) else { return other_verb(&word) };
    let object = object(&cursor.word())?;
    let names = cursor.names(verb, object)?;
    let settings = cursor.settings(verb)?;
    let changes = !matches!(verb, Verb::List | Verb::Print);
    if changes && !is_single(object) && names.is_empty() {
        return Err(syntax("name what to change, or give @default for all"));
    }
    match verb {
        Verb::Set | Verb::Unset if settings.is_empty() => Err(syntax("name an attribute")),
        Verb::Delete if !settings.is_empty() => {
            Err(syntax("join the names with commas; unset removes an attribute"))
        }
        _ if settings.len() > limits::SETTINGS => {
            Err(syntax(format!("give {} attributes at most", limits::SETTINGS)))
        }
        _ => Ok(Statement::On(Target { verb, object, names, settings })),
    }
}

fn is_single(object: Object) -> bool {
    matches!(object, Object::Server | Object::Sched)
}

/// The first whose name starts with the word.
fn find<T>(word: &str, choices: impl IntoIterator<Item = (&'static str, T)>) -> Option<T> {
    let word = word.to_ascii_lowercase();
    choices
        .into_iter()
        .find(|(name, _)| !word.is_empty() && name.starts_with(&word))
        .map(|(_, choice)| choice)
}

fn other_verb(word: &str) -> Result<Statement, Failure> {
    let advice = "the verbs are create, delete, set, unset, list and print";
    let local = [
        ("help", Statement::Help),
        ("?", Statement::Help),
        ("quit", Statement::Quit),
        ("exit", Statement::Quit),
    ];
    find(word, local).ok_or_else(|| {
        match find(word, ["active", "import", "export", "history"].map(|it| (it, it))) {
            Some(verb) => Failure::unsupported(format!("the verb {verb}"), advice).with_status(BAD_VERB),
            None => Failure::new(BAD_VERB, format!("Illegal operation: {word}"), advice),
        }
    })
}

fn object(word: &str) -> Result<Object, Failure> {
    let advice = "the objects are server, queue, node, resource and sched";
    find(word, OBJECTS).ok_or_else(|| match find(word, ["hook", "pbshook"].map(|it| (it, it))) {
        Some(object) => Failure::unsupported(
            format!("the object {object}"),
            "the server's submit_filter can change or refuse jobs, and nodes have a prologue",
        ),
        None if word.is_empty() => Failure::new(BAD_OBJECT, "No object type given", advice),
        None => Failure::new(BAD_OBJECT, format!("Illegal object type: {word}."), advice),
    })
}

fn syntax(advice: impl ToString) -> Failure {
    Failure::new(BAD_SYNTAX, "Syntax error", advice)
}

/// What is left of the command. Each step passes over the blanks before it.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn is_at_end(&self) -> bool {
        self.0.trim_ascii_start().is_empty()
    }

    fn take(&mut self, text: &str) -> bool {
        self.0.trim_ascii_start().strip_prefix(text.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn operation(&mut self) -> Option<Operation> {
        OPERATIONS.into_iter().find(|(text, _)| self.take(text)).map(|(_, operation)| operation)
    }

    /// Up to a blank, a comma or an operator. It may be empty.
    fn word(&mut self) -> String {
        let text = self.0.trim_ascii_start();
        let ends_word =
            |rest: &[u8]| matches!(rest, [b' ' | b'\t' | b',' | b'=', ..] | [b'+' | b'-', b'=', ..]);
        let word;
        (word, self.0) =
            text.split_at((0..text.len()).find(|at| ends_word(&text[*at..])).unwrap_or(text.len()));
        word.to_str_lossy().into_owned()
    }

    fn unexpected(&self, expected: &str) -> Failure {
        match self.is_at_end() {
            true => syntax(format!("the command ends where it needs {expected}")),
            false => syntax(format!("at {} it needs {expected}", quoted(self.0.trim_ascii()))),
        }
    }

    fn names(&mut self, verb: Verb, object: Object) -> Result<Vec<String>, Failure> {
        let mut ahead = *self;
        let first = ahead.word();
        let is_attribute = attribute::by_name(object, first.split('.').next().unwrap_or_default()).is_some();
        // The server's name is usually left out, so there a word is a name only if it can be nothing else.
        let is_last = ahead.is_at_end() || { ahead }.take(",");
        let names_attribute = is_single(object) && (is_attribute || (is_last && verb == Verb::Unset));
        if first.is_empty() || names_attribute || ahead.operation().is_some() {
            return Ok(Vec::new());
        }
        let mut names = Vec::new();
        while names.is_empty() || self.take(",") {
            names.push(
                Some(self.word()).filter(|name| !name.is_empty()).ok_or_else(|| self.unexpected("a name"))?,
            );
        }
        Ok(names)
    }

    fn settings(&mut self, verb: Verb) -> Result<Vec<Setting>, Failure> {
        let mut settings = Vec::new();
        while !self.is_at_end() {
            if !settings.is_empty() && !self.take(",") {
                return Err(self.unexpected("a comma; a value with spaces goes in quotes"));
            }
            let name = self.word();
            if name.is_empty() || name.ends_with('.') {
                return Err(self.unexpected("an attribute"));
            }
            settings.push(match verb {
                Verb::Create | Verb::Set => self.assignment(&name)?,
                _ => request::setting(&name, Operation::Unset, ""),
            });
        }
        Ok(settings)
    }

    fn assignment(&mut self, name: &str) -> Result<Setting, Failure> {
        let expected = || format!("= after {}; a value with commas goes in quotes", quoted(name));
        let operation = self.operation().ok_or_else(|| self.unexpected(&expected()))?;
        let value;
        (value, self.0) = quoting::unquote(self.0.trim_ascii_start())
            .ok_or_else(|| self.unexpected("a value, with any quote closed"))?;
        // PBS takes an empty value for none.
        let unsets = value.is_empty() && operation == Operation::Set;
        Ok(request::setting(name, if unsets { Operation::Unset } else { operation }, value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{commands::qmgr::lines, request::setting, seeded};

    fn target(command: impl AsRef<[u8]>) -> Target {
        match parse(command.as_ref()) {
            Ok(Statement::On(target)) => target,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn words_may_be_shortened_and_blanks_left_out() {
        let settings = vec![
            setting("priority", Operation::Subtract, "3"),
            setting("resources_default.select", Operation::Set, "1:ncpus=2+1"),
            setting("managers", Operation::Add, "a@*,b@*"),
        ];
        let expected = Target {
            verb: Verb::Set,
            object: Object::Queue,
            names: vec!["a-1".into(), "b@default".into()],
            settings,
        };
        assert_eq!(
            target("s q a-1,b@default priority-=3,resources_default.select=1:ncpus=2+1,managers+='a@*,b@*'"),
            expected
        );
    }

    #[test]
    fn the_servers_name_is_told_from_its_attributes() {
        for (command, names, attributes) in [
            ("list server", 0, 0),
            ("list server head", 1, 0),
            ("list server comment, default_chunk.mem", 0, 2),
            ("set server colour = red", 0, 1),
            ("set server head comment = hi", 1, 1),
            ("unset server colour", 0, 1),
            ("unset server head comment", 1, 1),
            ("list queue enabled", 1, 0),
        ] {
            let target = target(command);
            assert_eq!((target.names.len(), target.settings.len()), (names, attributes), "{command}");
        }
    }

    #[test]
    fn mistakes_get_the_error_of_pbs() {
        for (command, status, message) in [
            ("frobnicate queue a", 1, "Illegal operation: frobnicate"),
            ("set cluster a x = 1", 2, "Illegal object type: cluster."),
            ("list", 2, "No object type given"),
            ("create hook early", 2, "the object hook is not supported"),
            ("set server comment = two words", 4, "Syntax error"),
            ("set server comment = 'open", 4, "Syntax error"),
            ("set server managers = a@*,b@*", 4, "Syntax error"),
            ("set queue enabled = true", 4, "Syntax error"),
            ("unset queue a enabled = true", 4, "Syntax error"),
            ("set queue a", 4, "Syntax error"),
            ("delete queue", 4, "Syntax error"),
            ("delete queue a,", 4, "Syntax error"),
            ("delete queue a b", 4, "Syntax error"),
        ] {
            let failure = parse(command.as_bytes()).unwrap_err();
            assert_eq!((failure.status, failure.message.as_str()), (status, message), "{command}");
        }
    }

    fn values() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof!["[a ,;#'\"\\\\$=+é]{1,6}".prop_map(Vec::from), prop::collection::vec(any::<u8>(), 1..9)]
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_quoted_value_reads_back(first in values(), second in values(), gap in "[ \t]{0,2}", end in "(;| # it's|\r)?\n?") {
            let (first_quoted, second_quoted) = (quoting::quote(&first), quoting::quote(&second));
            let gap = gap.as_bytes();
            let parts = [b"set node n1 a", gap, b"=", gap, &first_quoted, gap, b",\\\n b += ", &second_quoted, end.as_bytes()];
            let commands = lines::commands(&parts.concat());
            prop_assert_eq!(commands.len(), 1);
            let expected = [setting("a", Operation::Set, first), setting("b", Operation::Add, second)];
            prop_assert_eq!(target(&commands[0]).settings, expected);
        }
    }
}
