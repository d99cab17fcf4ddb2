//! Commands typed at a terminal, with editing and history.

use std::{
    env,
    io::{self, Read},
    path::PathBuf,
};

use rustyline::{DefaultEditor, error::ReadlineError};

/// PBS's name for it.
const HISTORY_FILE: &str = ".pbs_qmgr_history";

pub struct Prompt {
    editor: DefaultEditor,
    history: Option<PathBuf>,
    unread: io::Cursor<String>,
}

impl Prompt {
    pub fn open() -> io::Result<Self> {
        let (mut editor, history) = (
            DefaultEditor::new().map_err(io::Error::other)?,
            env::home_dir().map(|home| home.join(HISTORY_FILE)),
        );
        history.iter().for_each(|file| drop(editor.load_history(file)));
        Ok(Self { editor, history, unread: io::Cursor::default() })
    }
}

impl Read for Prompt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.position() == self.unread.get_ref().len() as u64 {
            let line = match self.editor.readline("Qmgr: ") {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => String::new(),
                Err(ReadlineError::Eof) => return Ok(0),
                Err(error) => return Err(io::Error::other(error)),
            };
            if self.editor.add_history_entry(&line).unwrap_or(false) {
                self.history.iter().for_each(|file| drop(self.editor.append_history(file)));
            }
            self.unread = io::Cursor::new(line + "\n");
        }
        self.unread.read(buffer)
    }
}
