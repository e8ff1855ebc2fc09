//! What self-training and co-training do between two fits: guess each row's class, and keep the surest guesses.

use ndarray::{ArrayView1, ArrayView2};

use crate::error::{Result, ensure};

/// What the scores of a row's classes are, which decides the confidence of its best class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scores {
    /// The confidence is the log-odds. The other classes are summed, which still ranks rows whose best rounds to 1.
    Probabilities,
    /// Each row may be off by a constant. The confidence is the log-odds.
    LogProbabilities,
    /// The confidence is the lead over the runner-up.
    Decisions,
}

/// Each row's first best class, and the confidence in it.
///
/// # Errors
/// Fails if there are no classes.
///
/// # Examples
/// ```
/// use hardcase::guesses::{Scores, best_classes};
/// use hardcase::ndarray::array;
///
/// let (classes, leads) = best_classes(array![[1.0, 4.0, 2.0]].view(), Scores::Decisions)?;
/// assert_eq!((classes[0], leads[0]), (1, 2.0));
/// # Ok::<(), hardcase::Error>(())
/// ```
pub fn best_classes(scores: ArrayView2<'_, f64>, kind: Scores) -> Result<(Vec<usize>, Vec<f64>)> {
    ensure(scores.ncols() > 0, "scores", "a table of at least one class", scores.ncols())?;
    Ok(scores.rows().into_iter().map(|row| best_class(row, kind)).unzip())
}

fn best_class(row: ArrayView1<'_, f64>, kind: Scores) -> (usize, f64) {
    let (mut class, mut best, mut rival, mut rest) = (0, row[0], f64::NEG_INFINITY, 0.0);
    for at in 1..row.len() {
        // Plain selections, since the best class is too random for a branch to predict.
        let score = row[at];
        let beaten = if score > best { best } else { score };
        class = std::hint::select_unpredictable(score > best, at, class);
        best = if score > best { score } else { best };
        rival = if beaten > rival { beaten } else { rival };
        rest += beaten;
    }
    let confidence = match kind {
        Scores::Probabilities => (best / rest).ln(),
        Scores::LogProbabilities if row.len() > 2 && rival.is_finite() => {
            // Anything further below the runner-up is lost in rounding.
            let near = row.iter().enumerate().filter(|&(at, score)| at != class && score - rival > -40.0);
            best - rival - near.map(|(_, score)| (score - rival).exp()).sum::<f64>().ln()
        }
        _ => best - rival,
    };
    (class, confidence)
}

/// The positions, in order, of the `quotas[c]` most confident guesses of each class `c`. Ties go to the first.
///
/// # Errors
/// Fails if the lengths differ, or a class has no quota.
///
/// # Examples
/// ```
/// let kept = hardcase::guesses::most_confident(&[0, 0, 1, 1], &[0.2, 0.9, 0.1, 0.1], &[1, 1])?;
/// assert_eq!(kept, [1, 2]);
/// # Ok::<(), hardcase::Error>(())
/// ```
pub fn most_confident(classes: &[usize], confidence: &[f64], quotas: &[usize]) -> Result<Vec<usize>> {
    ensure(confidence.len() == classes.len(), "confidence", "as long as classes", confidence.len())?;
    let last = classes.iter().max();
    ensure(last.is_none_or(|&last| last < quotas.len()), "quotas", "given for every class", quotas.len())?;
    let cut = |held: &mut Vec<(f64, usize)>, quota: usize| {
        let (_, first_out, _) = held.select_nth_unstable_by(quota, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let bar = first_out.0;
        held.truncate(quota);
        bar
    };
    // A class's list is cut back whenever it has doubled, and what was cut sets a bar that most later rows fail.
    let (mut held, mut bars) = (vec![Vec::new(); quotas.len()], vec![f64::NAN; quotas.len()]);
    for (at, (&class, &value)) in classes.iter().zip(confidence).enumerate() {
        if value <= bars[class] {
            continue;
        }
        held[class].push((value + 0.0, at));
        if held[class].len() / 2 > quotas[class] {
            bars[class] = cut(&mut held[class], quotas[class]);
        }
    }
    let mut kept = Vec::new();
    for (mut own, &quota) in held.into_iter().zip(quotas) {
        if own.len() > quota {
            cut(&mut own, quota);
        }
        kept.extend(own.iter().map(|&(_, at)| at));
    }
    kept.sort_unstable();
    Ok(kept)
}
