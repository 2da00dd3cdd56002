//! Judging the history that a scenario has left on disk.

use crate::process::scenario_thread;
use anyhow::{Context, Result};
use quorate_judge::Judgement;
use quorate_judge::history::{self, Event, History, Record};
use std::path::Path;

/// Once `patience` has run out, the result is an empty history, which is inconclusive and says why. The file stays whole.
pub(crate) async fn judge(path: &Path, patience: impl Future<Output = ()>) -> Result<(History, Judgement)> {
    let with_judgement = |history: History| {
        let judgement = quorate_judge::judge(&history);
        (history, judgement)
    };
    let ((sender, judged), file) = (tokio::sync::oneshot::channel(), path.to_owned());
    // The runtime would wait for a blocking task of its own before the process ends.
    scenario_thread().spawn(move || _ = sender.send(History::read(&file).map(with_judgement)))?;
    tokio::select! {
        biased;
        () = patience => {}
        judged = judged => return Ok(judged.context("the judge panicked")??),
    }
    let error = "the run was interrupted before its long history was judged; `quorate check` judges it".to_owned();
    let records = [Event::LabBroke { error }, Event::End].map(|event| Record { at: 0, event }).into();
    Ok(with_judgement(History { header: history::stream(path)?.0, records }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_judge::Verdict;
    use std::future::{pending, ready};

    #[tokio::test]
    async fn a_history_that_is_not_waited_for_is_inconclusive_and_can_be_judged_later() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/histories/durability.lost-put.jsonl");
        let (_, hasty) = judge(&path, ready(())).await.unwrap();
        assert_eq!(hasty.verdict, Verdict::Inconclusive);
        assert!(hasty.reason.unwrap().contains("`quorate check` judges it"));
        assert_eq!(judge(&path, pending()).await.unwrap().1.verdict, Verdict::Fail);
    }
}
