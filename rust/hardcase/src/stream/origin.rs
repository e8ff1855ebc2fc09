//! Where the rows are: in a source here, or in parts that workers hold, who then send back counts.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::pass::{Feed, Pass, Request, Tally};
use super::scheme::Scheme;
use super::source::{Prints, Source};
use super::wave::Tiling;
use super::{StreamParams, Survey};
use crate::error::ensure;
use crate::{Context, Error, Result};

/// Machines or processes that each hold some parts of the rows.
///
/// ```
/// use hardcase::stream::{Batch, Origin, StreamParams, Workers, answer, merge};
/// use hardcase::tree::{Training, TreeParams};
/// use hardcase::{Context, Result, ndarray::Array2, ndarray::s};
///
/// struct Halves(Array2<f64>, Vec<u32>);
///
/// impl Workers for Halves {
///     fn ask(&mut self, question: &[u8]) -> Result<Vec<u8>> {
///         let half = |part: usize| {
///             let rows = 500 * part..500 * (part + 1);
///             let mut source = Batch::new(self.0.slice(s![rows.clone(), ..]), &self.1[rows]);
///             answer(question, part, &mut source, &Context::default())
///         };
///         merge(question, &half(0)?, &half(1)?)
///     }
/// }
///
/// let x = Array2::from_shape_fn((1000, 2), |(row, column)| ((row * 37 + column) % 101) as f64);
/// let y: Vec<u32> = x.column(0).iter().map(|&value| u32::from(value > 60.0)).collect();
/// let (tree, ctx) = (TreeParams::default(), Context::default());
/// let mut halves = Halves(x.clone(), y.clone());
/// let streamed = StreamParams::default().fit(&tree, None, Origin::Workers(&mut halves), &ctx)?;
/// assert_eq!(streamed.tree, tree.fit(&Training::classes(&x, &y), &ctx)?);
/// # Ok::<(), hardcase::Error>(())
/// ```
pub trait Workers {
    /// Has each part [`answer`] the question once, and returns all answers as one, by [`merge`] in any order.
    fn ask(&mut self, question: &[u8]) -> Result<Vec<u8>>;
}

/// What a fit reads. The [module](super) and [`Workers`] have an example of each.
pub enum Origin<'a> {
    /// Rows that this process can read, and so write to disk.
    Source(&'a mut dyn Source),
    /// Rows that stay where they are.
    Workers(&'a mut dyn Workers),
}

#[derive(Serialize, Deserialize)]
enum Question {
    Survey(StreamParams),
    Tally(Scheme, Tiling, Request),
}

impl Origin<'_> {
    /// The same origin, for one more call.
    pub fn reborrow(&mut self) -> Origin<'_> {
        match self {
            Self::Source(source) => Origin::Source(*source),
            Self::Workers(workers) => Origin::Workers(*workers),
        }
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(self, Self::Source(_))
    }

    pub(super) fn name(&self, part: usize) -> String {
        match self {
            Self::Source(source) => source.name(part),
            Self::Workers(_) => format!("partition {part}"),
        }
    }

    pub(super) fn survey(&mut self, params: &StreamParams, ctx: &Context) -> Result<Survey> {
        match self {
            Self::Source(source) => Survey::of(*source, params, 0, ctx),
            Self::Workers(workers) => {
                let params = StreamParams { spill_dir: None, ..params.clone() };
                unpack(&workers.ask(&pack(&Question::Survey(params))?)?)
            }
        }
    }

    pub(super) fn tally(&mut self, pass: Pass<'_>) -> Result<Prints> {
        match self {
            Self::Source(source) => pass.run(Feed::Source(*source)),
            Self::Workers(workers) => {
                let question = pack(&Question::Tally(pass.scheme.clone(), pass.tiling, pass.request.clone()))?;
                // The blank tally would only take up room while the answer is read.
                *pass.tally = Tally::default();
                let prints: Prints;
                (prints, *pass.tally) = unpack(&workers.ask(&question)?)?;
                pass.ctx.advance(prints.whole.n_rows as usize);
                Ok(prints)
            }
        }
    }
}

/// Scans one part of the rows for a question of [`Workers::ask`], which has an example.
pub fn answer(question: &[u8], part: usize, source: &mut dyn Source, ctx: &Context) -> Result<Vec<u8>> {
    let as_one = |own: &Prints| {
        let mut prints = Prints::default();
        prints.add(part, own.whole);
        prints
    };
    match unpack(question)? {
        Question::Survey(params) => {
            let mut survey = Survey::of(source, &params, part, ctx)?;
            survey.prints = as_one(&survey.prints);
            pack(&survey)
        }
        Question::Tally(scheme, tiling, request) => {
            let mut tally = Tally::blank(&request, &scheme);
            let pass = Pass { scheme: &scheme, tiling, request: &request, tally: &mut tally, stores: &mut [], ctx };
            let prints = as_one(&pass.run(Feed::Source(source))?);
            pack(&(prints, tally))
        }
    }
}

/// Joins two answers to a question of [`Workers::ask`], which has an example.
pub fn merge(question: &[u8], first: &[u8], second: &[u8]) -> Result<Vec<u8>> {
    match unpack(question)? {
        Question::Survey(_) => {
            let mut survey: Survey = unpack(first)?;
            survey.merge(unpack(second)?).and_then(|()| pack(&survey))
        }
        Question::Tally(scheme, _, request) => {
            let ((mut prints, mut tally), other): ((Prints, Tally), (Prints, Tally)) =
                (unpack(first)?, unpack(second)?);
            prints.merge(other.0);
            tally.merge(other.1, &request, &scheme);
            pack(&(prints, tally))
        }
    }
}

/// The checksum starts from the release, so that it also tells apart a worker that runs another one.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

fn pack(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = rmp_serde::to_vec(message).map_err(std::io::Error::other)?;
    bytes.extend(checksum(&bytes));
    Ok(bytes)
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (body, sum) = bytes.split_at(bytes.len().saturating_sub(4));
    let release = format_args!("whole, and from hardcase {} on every machine", env!("CARGO_PKG_VERSION"));
    ensure(sum == checksum(body), "a message between workers", release, "one that is not")?;
    rmp_serde::from_slice(body).map_err(|error| Error::invalid("an answer", "to the question that was asked", error))
}
