//! `qorum view` and `qorum token`.

use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Result, anyhow};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use clap::{Args, Subcommand};
use maud::html;
use qorum_common::files;
use qorum_proto::{
    Reply, RevokeToken, Viewing,
    request::Body,
    viewing::{AddToken, Kind, Nothing},
};

use super::{Relay, accepted, local_time, say};

#[derive(Args)]
pub struct View {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    relay: Relay,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Token {
    #[command(subcommand)]
    task: Option<Task>,
    #[command(flatten)]
    create: Create,
}

#[derive(Subcommand)]
enum Task {
    /// Print a new token, as `qorum token` alone does. It cannot be shown again
    Create(Create),
    /// List your tokens, or for a manager everyone's
    List(Relay),
    /// Make a token stop working
    Revoke {
        name: String,
        /// For a manager: whose it is
        #[arg(long)]
        user: Option<String>,
        #[command(flatten)]
        relay: Relay,
    },
}

#[derive(Args)]
struct Create {
    /// What to list and revoke it by [default: a random one]
    #[arg(long)]
    name: Option<String>,
    /// How long it works
    #[arg(long, default_value_t = 365)]
    days: u32,
    #[command(flatten)]
    relay: Relay,
}

fn ask(relay: &Relay, kind: Kind) -> Result<Reply> {
    accepted(relay.connect()?.ask(Body::Viewing(Viewing { kind: Some(kind) }))?)
}

impl View {
    pub fn run(self) -> Result<()> {
        let link = ask(&self.relay, Kind::Link(Nothing {}))?.link;
        say(&link)?;
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let has_browser = ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(is_set);
        if has_browser
            && !self.no_open
            && io::stdout().is_terminal()
            && let Err(error) = open(&link)
        {
            eprintln!("qorum: cannot start a browser, so open the link yourself: {error}");
        }
        Ok(())
    }
}

/// Through a private file, since every user of this host can read a browser's arguments.
fn open(link: &str) -> Result<()> {
    let folder = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).or_else(env::home_dir);
    let file = folder.ok_or_else(|| anyhow!("there is no home folder"))?.join("qorum-view.html");
    let page =
        html! { meta http-equiv="refresh" content={ "0;url=" (link) }; a href=(link) { "Open the viewer" } };
    files::write_private(&file, page.into_string())?;
    let browser = env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or("xdg-open".into());
    Command::new(browser)
        .arg(file)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok(())
}

impl Token {
    pub fn run(self) -> Result<()> {
        match self.task.unwrap_or(Task::Create(self.create)) {
            Task::Create(Create { name, days, relay }) => {
                let mut secret = [0; 32];
                getrandom::fill(&mut secret).map_err(|error| anyhow!("cannot make a secret: {error}"))?;
                let text = format!("qorum_{}", URL_SAFE_NO_PAD.encode(secret));
                let is_named = name.is_some();
                let name = name.unwrap_or_else(|| format!("token-{:06x}", qorum_common::random() >> 40));
                ask(&relay, Kind::AddToken(AddToken { name: name.clone(), days, text: text.clone() }))?;
                say(text)?;
                if !is_named {
                    eprintln!("qorum: this token is named {name}");
                }
                Ok(())
            }
            Task::List(relay) => {
                let tokens = ask(&relay, Kind::ListTokens(Nothing {}))?.tokens;
                say(format_args!("{:24} {:32} Expires", "Name", "Made by"))?;
                tokens.iter().try_for_each(|token| {
                    let maker = format!("{}@{}", token.user, token.host);
                    say(format_args!("{:24} {maker:32} {}", token.name, local_time(token.expires)))
                })
            }
            Task::Revoke { name, user, relay } => {
                ask(&relay, Kind::RevokeToken(RevokeToken { name, user: user.unwrap_or_default() })).map(drop)
            }
        }
    }
}
