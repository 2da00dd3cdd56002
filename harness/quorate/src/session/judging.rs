//! Judges the history that a scenario has left on disk.

use crate::known_bugs;
use crate::process::scenario_thread;
use anyhow::{Context, Result};
use quorate_judge::history::{self, Event, History, Record};
use quorate_judge::{Judgement, judge_file};
use std::path::Path;

/// Reads and judges the history at `path`. Of a soak, it returns only one round.
///
/// If `deadline` completes first, returns a placeholder history without the run's events, and an inconclusive judgement
/// that says why. The file is not changed.
pub(crate) async fn judge(path: &Path, deadline: impl Future<Output = ()>) -> Result<(History, Judgement)> {
    let (sender, judged) = tokio::sync::oneshot::channel();
    let file = path.to_owned();
    // This is a plain thread, because the runtime would wait for a blocking task to finish before the process could
    // exit.
    scenario_thread().spawn(move || _ = sender.send(judge_file(&file, |round| known_bugs::judge_and_label(round))))?;
    tokio::select! {
        biased;
        () = deadline => {}
        judged = judged => return Ok(judged.context("the judge panicked")??),
    }
    let error = "the run was interrupted before its long history was judged; `quorate check` judges it".to_owned();
    let records = [Event::LabBroke { error }, Event::End].map(|event| Record { at: 0, event }).into();
    let (header, _) = history::stream(path)?;
    let history = History { header, records };
    let judgement = known_bugs::judge_and_label(&history);
    Ok((history, judgement))
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_judge::Verdict;
    use std::future::{pending, ready};

    #[tokio::test]
    async fn a_history_that_is_not_waited_for_is_inconclusive_and_can_be_judged_later() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/histories/durability.lost-put.jsonl");
        let (_, judgement) = judge(&path, ready(())).await.unwrap();
        assert_eq!(judgement.verdict, Verdict::Inconclusive);
        assert!(judgement.reason.unwrap().contains("`quorate check` judges it"));
        let (_, judgement) = judge(&path, pending()).await.unwrap();
        assert_eq!(judgement.verdict, Verdict::Fail);
    }
}
