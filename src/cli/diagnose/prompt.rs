//! The questions of `diagnose --apply`. They use standard error, so that standard output can be
//! redirected to a policy file.

use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};
use dialoguer::{Confirm, Input, console::Term};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::report::TextWriter;

/// The operator pressed Ctrl-C.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(super) struct Interrupted;

pub(super) fn require_terminal() -> anyhow::Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stderr().is_terminal(),
        "--apply needs a terminal, because a person must confirm each fix; in a script, use a \
         reviewed --policy"
    );
    Ok(())
}

pub(super) struct Prompter {
    /// While this exists, SIGINT neither ends the process in mid-write nor leaves the cursor
    /// hidden.
    interrupts: Signal,
}

impl Prompter {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            interrupts: signal(SignalKind::interrupt())?,
        })
    }

    /// Asks `question`. With `expected_text`, only typing that text confirms it.
    pub(super) async fn confirm(
        &mut self,
        question: &str,
        expected_text: Option<&str>,
    ) -> anyhow::Result<bool> {
        let (question, expected_text) = (question.to_owned(), expected_text.map(str::to_owned));
        let read_answer = move || match expected_text {
            None => Confirm::new()
                .with_prompt(question)
                .default(false)
                .wait_for_newline(true)
                .interact(),
            Some(expected_text) => {
                let prompt = format!("{question} To confirm, type {expected_text}");
                let answer = Input::<String>::new()
                    .with_prompt(prompt)
                    .allow_empty(true)
                    .interact_text()?;
                Ok(answer.trim().eq_ignore_ascii_case(&expected_text))
            }
        };
        // The runtime must keep serving the API connections meanwhile.
        let answer = tokio::select! {
            biased;
            _ = self.interrupts.recv() => Err(io::ErrorKind::Interrupted.into()),
            answer = async { tokio::task::spawn_blocking(read_answer).await } => answer?.map_err(io::Error::from),
        };
        match answer {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                Term::stderr().show_cursor()?;
                Err(Interrupted.into())
            }
            answer => answer.context("cannot read the answer"),
        }
    }
}

/// Prints what `write` writes, wrapped to the terminal.
pub(super) fn print_to_terminal(write: impl FnOnce(&mut TextWriter)) {
    let mut writer = TextWriter::new(
        Term::stderr()
            .size_checked()
            .map(|(_, columns)| columns.into()),
    );
    write(&mut writer);
    anstream::eprint!("\n{}", writer.finish());
}
