//! What to execute for a job: a login shell that turns into the script, or a program found on PATH.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use bytes::Bytes;
use qorum_common::job_id::names_server as names_host;

/// How much of a `#!` line the kernel reads.
const INTERPRETER_LINE_BYTES: usize = 255;
/// The kernel allows an argument twice as much.
const RESTORING_BYTES: usize = 64 << 10;
/// A C shell is a login shell only when it has no arguments, and then it warns that it has no terminal.
const CSH_LOGIN: &str = "if (-r /etc/csh.login) source /etc/csh.login\nif (-r ~/.login) source ~/.login\n";

#[derive(Debug, PartialEq, Eq)]
pub struct CommandLine {
    /// The files to try, in order.
    pub candidates: Vec<Vec<u8>>,
    /// From the program's name on.
    pub arguments: Vec<Vec<u8>>,
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// From a Shell_Path_List: the entry for this node, or else the one that names no host.
pub fn chosen_shell(shells: &[u8], node: &str) -> Option<PathBuf> {
    let entries = || shells.split_str(",").map(|entry| entry.rsplit_once_str("@").unwrap_or((entry, b"")));
    let for_node = entries().find(|(_, host)| !host.is_empty() && names_host(&host.to_str_lossy(), node));
    let (path, _) =
        for_node.or_else(|| entries().find(|(path, host)| !path.is_empty() && host.is_empty()))?;
    Some(OsStr::from_bytes(path).into())
}

impl CommandLine {
    pub fn for_program(arguments: &[Bytes], search_path: &[u8]) -> Self {
        let program = arguments.first().map_or(&[][..], |program| program);
        let candidates = if program.is_empty() || program.contains(&b'/') {
            vec![program.to_vec()]
        } else {
            let folders =
                search_path.split_str(":").map(|folder| if folder.is_empty() { b"." } else { folder });
            folders.map(|folder| [folder, b"/", program].concat()).collect()
        };
        Self { candidates, arguments: arguments.iter().map(|argument| argument.to_vec()).collect() }
    }

    /// A login shell that reads its commands from standard input. A profile may replace PATH, so with a
    /// `commands_dir` the shell reads the profile first, and then becomes another of its kind.
    pub fn for_session(shell: &Path, commands_dir: Option<&Path>) -> Self {
        let name = shell.file_name().map_or(&[][..], OsStrExt::as_bytes);
        let plain =
            || Self { candidates: vec![bytes(shell).to_vec()], arguments: vec![[b"-", name].concat()] };
        commands_dir
            .and_then(|_| Self::after_profile(shell, b"", commands_dir, &[bytes(shell)]))
            .unwrap_or_else(plain)
    }

    /// As rsh and ssh run a command.
    pub fn for_shell_text(shell: &Path, words: &[Bytes]) -> Self {
        let shell = bytes(shell).to_vec();
        Self { candidates: vec![shell.clone()], arguments: vec![shell, b"-c".to_vec(), words.join(&b' ')] }
    }

    /// For a candidate that is neither a binary nor starts with `#!`, as `execvp` does.
    pub fn through_sh(&self, candidate: usize) -> Self {
        let sh = b"/bin/sh".to_vec();
        let start = [sh.clone(), self.candidates[candidate].clone()];
        Self { candidates: vec![sh], arguments: [&start, &self.arguments[1..]].concat() }
    }

    /// The shell reads its profile, then becomes the script's interpreter. The script itself is never
    /// executed, so its folder may be mounted `noexec`.
    pub fn for_script(
        shell: &Path,
        script: &[u8],
        script_path: &Path,
        submitted_path: &[u8],
        commands_dir: Option<&Path>,
    ) -> Self {
        let words = [interpreter(script).unwrap_or(vec![bytes(shell)]), vec![bytes(script_path)]].concat();
        Self::after_profile(shell, submitted_path, commands_dir, &words).unwrap_or_else(|| Self {
            candidates: vec![bytes(shell).to_vec()],
            arguments: [shell, script_path].map(|path| bytes(path).into()).into(),
        })
    }

    /// None for what is not a shell, such as Python or `nologin`.
    fn after_profile(
        shell: &Path,
        submitted_path: &[u8],
        commands_dir: Option<&Path>,
        words: &[&[u8]],
    ) -> Option<Self> {
        let name = shell.file_name().map_or(&[][..], OsStrExt::as_bytes);
        let (mut command, before_folder, after_folder) = match name {
            b"fish" => (Vec::new(), "set -gx PATH ", " $PATH\n"),
            _ if name.contains_str("csh") => (CSH_LOGIN.into(), "setenv PATH ", ":\"${PATH}\"\n"),
            _ if name.contains_str("sh") => (restoring(submitted_path), "PATH=", ":\"$PATH\"; export PATH\n"),
            _ => return None,
        };
        if let Some(folder) = commands_dir {
            command.extend(
                [before_folder.as_bytes(), &escaped(bytes(folder)), after_folder.as_bytes()].concat(),
            );
        }
        command.extend(b"exec");
        for word in words {
            command.push(b' ');
            command.extend(escaped(word));
        }
        let arguments = vec![[b"-", name].concat(), b"-c".to_vec(), command];
        Some(Self { candidates: vec![bytes(shell).to_vec()], arguments })
    }
}

/// Debian's profile replaces PATH, which would undo `qsub -V`. These lines put back the folders that it dropped.
fn restoring(submitted_path: &[u8]) -> Vec<u8> {
    let folders: Vec<_> =
        submitted_path.split_str(":").filter(|folder| !folder.is_empty()).map(escaped).collect();
    let system = folders.iter().position(|folder| folder == b"/usr/bin" || folder == b"/bin");
    let (front, back) = folders.split_at(system.unwrap_or(folders.len()));
    let line = |folder: &[u8], path: &[&[u8]]| {
        [b"case :$PATH: in *:", folder, b":*) ;; *) PATH=", &path.join(&b':'), b";; esac\n"].concat()
    };
    let front = front.iter().rev().flat_map(|folder| line(folder, &[folder, b"$PATH"]));
    let lines: Vec<u8> =
        front.chain(back.iter().flat_map(|folder| line(folder, &[b"$PATH", folder]))).collect();
    if lines.len() <= RESTORING_BYTES { lines } else { Vec::new() }
}

/// The program on a `#!` line, and the rest of the line as its one argument.
fn interpreter(script: &[u8]) -> Option<Vec<&[u8]>> {
    let is_blank = |character| matches!(character, ' ' | '\t');
    let start = script[..script.len().min(INTERPRETER_LINE_BYTES)].strip_prefix(b"#!")?;
    let line = start.split(|byte| b"\n\0".contains(byte)).next()?.trim_with(is_blank);
    match line.find_byteset(" \t") {
        Some(blank) => Some(vec![&line[..blank], line[blank..].trim_start_with(is_blank)]),
        None => (!line.is_empty()).then(|| vec![line]),
    }
}

/// Backslashes are the one kind of quoting that Bourne shells, C shells and fish agree on.
fn escaped(word: &[u8]) -> Vec<u8> {
    let is_plain = |byte: u8| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    word.iter().flat_map(|&byte| (!is_plain(byte)).then_some(b'\\').into_iter().chain([byte])).collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::process::CommandExt, process::Command};

    use bstr::ByteVec;

    use super::*;

    fn text(words: &[impl AsRef<[u8]>]) -> Vec<String> {
        words.iter().map(|word| word.as_ref().to_str_lossy().into_owned()).collect()
    }

    fn script_arguments(shell: &str, script: &str, commands_dir: Option<&str>) -> Vec<String> {
        let (shell, commands_dir) = (Path::new(shell), commands_dir.map(Path::new));
        text(
            &CommandLine::for_script(shell, script.as_bytes(), Path::new("/run/job"), b"", commands_dir)
                .arguments,
        )
    }

    #[test]
    fn an_interpreter_line_is_read_as_the_kernel_reads_it() {
        let read = |script: &str| interpreter(script.as_bytes()).map(|words| text(&words).join("|"));
        assert_eq!(read("#!/bin/sh\necho").as_deref(), Some("/bin/sh"));
        assert_eq!(read("#! \t/usr/bin/env  -S a b \t\n").as_deref(), Some("/usr/bin/env|-S a b"));
        assert_eq!(read("#!/bin/sh\0 -e\n").as_deref(), Some("/bin/sh"));
        assert_eq!(read(&format!("#!/a {}", "x".repeat(999))).map(|line| line.len()), Some(253));
        for script in ["", "#!\n/bin/sh", "#!  ", " #!/bin/sh", "\n#!/bin/sh"] {
            assert_eq!(read(script), None, "{script:?}");
        }
    }

    #[test]
    fn each_kind_of_shell_is_addressed_in_its_own_syntax() {
        assert_eq!(script_arguments("/bin/bash", "date", None), ["-bash", "-c", "exec /bin/bash /run/job"]);
        let command = |shell| script_arguments(shell, "#!/bin/sh -e", Some("/my bin")).remove(2);
        let exec = "exec /bin/sh -e /run/job";
        assert_eq!(command("/bin/zsh"), format!("PATH=/my\\ bin:\"$PATH\"; export PATH\n{exec}"));
        assert_eq!(command("/bin/tcsh"), format!("{CSH_LOGIN}setenv PATH /my\\ bin:\"${{PATH}}\"\n{exec}"));
        assert_eq!(command("/bin/fish"), format!("set -gx PATH /my\\ bin $PATH\n{exec}"));
        assert_eq!(script_arguments("/bin/python3", "", None), ["/bin/python3", "/run/job"]);
    }

    #[test]
    fn real_shells_read_the_profile_and_then_put_the_commands_first() {
        let home = tempfile::tempdir().unwrap();
        let (script, commands) = (home.path().join("a 'b' $c!"), Path::new("/x \"y\"\\*`é;"));
        let contents = "#!/bin/sh\necho; printf %s \"$PATH\"";
        fs::write(&script, contents).unwrap();
        fs::write(home.path().join(".profile"), "PATH=/from/profile\n").unwrap();
        fs::write(home.path().join(".login"), "setenv PATH /from/profile\n").unwrap();
        let optional = ["/bin/bash", "/bin/tcsh"].into_iter().filter(|shell| Path::new(shell).exists());
        for shell in optional.chain(["/bin/sh"]) {
            let line =
                CommandLine::for_script(Path::new(shell), contents.as_bytes(), &script, b"", Some(commands));
            let arguments = text(&line.arguments);
            let mut command = Command::new(shell);
            command.arg0(&arguments[0]).args(&arguments[1..]).env_clear().env("HOME", home.path());
            let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
            let expected = format!("{}:/from/profile", commands.display());
            assert_eq!(output.lines().last(), Some(expected.as_str()), "{shell}");
        }
    }

    #[test]
    fn the_submitted_folders_that_a_profile_drops_come_back_in_their_order() {
        let lines = restoring(b"/venv/bin::/kept:/a b*$c:/usr/bin:/old:.").into_string().unwrap();
        let ran = Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("PATH=/new:/kept:/usr/bin\n{lines}printf %s \"$PATH\""))
            .output();
        assert_eq!(ran.unwrap().stdout.to_str_lossy(), "/venv/bin:/a b*$c:/new:/kept:/usr/bin:/old:.");
    }

    #[test]
    fn only_a_bare_program_name_is_sought_on_the_path() {
        let line = |program| CommandLine::for_program(&[Bytes::from(program), "$x".into()], b"/a::/b");
        assert_eq!(text(&line("ls").candidates), ["/a/ls", "./ls", "/b/ls"]);
        assert_eq!(text(&line("bin/ls").candidates), ["bin/ls"]);
        assert_eq!(text(&line("ls").arguments), ["ls", "$x"]);
        assert_eq!(text(&line("ls").through_sh(2).arguments), ["/bin/sh", "/b/ls", "$x"]);
    }

    #[test]
    fn a_shell_named_for_this_node_wins() {
        let chosen = |shells: &str| chosen_shell(shells.as_bytes(), "node01");
        assert_eq!(chosen("/bin/sh,/bin/zsh@node01.example.org"), Some("/bin/zsh".into()));
        assert_eq!(chosen("/bin/zsh@node02,/bin/sh"), Some("/bin/sh".into()));
        assert_eq!(chosen("/bin/zsh@node02"), None);
        assert_eq!(chosen(""), None);
    }
}
