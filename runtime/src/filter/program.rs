//! A filter that is bound to one layout.

use super::compose::{Filter, Node};
use super::evaluate::{Binding, Evaluation, Stop};
use super::event::{Content, FilterContext};
use super::path::{Path, Step};
use super::probes::Probes;
use super::reach::walks;
use crate::data::Layout;
use crate::data::schema::description::Style;
use crate::data::schema::{Kind, Shape};

/// Peers choose filters, and each is compiled for every method, so the paths of a larger one are
/// followed in each event instead.
const MOST_BOUND_PATHS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Match,
    NoMatch,
    /// No match, because of overflow or a division by zero.
    Fault,
    /// It is for another member of the consumer's group. No filter says this.
    OtherMember,
}

impl From<bool> for Verdict {
    fn from(matches: bool) -> Self {
        if matches { Self::Match } else { Self::NoMatch }
    }
}

#[derive(Debug)]
pub(crate) struct Program {
    filter: Filter,
    layout: Layout,
    /// For the paths of all its texts in turn, or else for none.
    bindings: Vec<Binding>,
    probes: Option<Probes>,
    /// Whether a typed event must be checked first, to keep the work linear.
    checks: bool,
}

impl Filter {
    pub(crate) fn compile(&self, layout: &Layout) -> Program {
        let (mut bindings, mut probes, mut checks) = (Vec::new(), None, false);
        if let Layout::Typed(method) = layout {
            checks = self.path_count() > MOST_BOUND_PATHS;
            if !checks {
                self.for_each_text(&mut |parsed| {
                    bindings.extend(parsed.paths.iter().map(|path| bind(path, method.root())));
                    checks |=
                        parsed.paths.iter().any(|path| path.names_a_field() && walks(&path.steps, method));
                });
            }
            probes = Probes::compile(self, &bindings, method);
        }
        Program { filter: self.clone(), layout: layout.clone(), bindings, probes, checks }
    }
}

fn bind(path: &Path, root: &Shape) -> Binding {
    let descend = |(offset, shape), step| {
        let (offset, shape): (usize, &Shape) = unwrap_newtypes((offset, shape));
        let (within, shape) = match (&shape.kind, step) {
            (Kind::Struct { record, .. }, &Step::Name(ref name) | &Step::Lookup(ref name))
                if record.style == Style::Named =>
            {
                record.field(name).map(|field| (field.offset, &field.shape))?
            }
            (Kind::Struct { record, .. }, &Step::Position(at)) => {
                record.fields.get(at).map(|field| (field.offset, &field.shape))?
            }
            (Kind::Array(item, len), &Step::Index(at)) if at < *len => (at * item.size, &**item),
            _ => return None,
        };
        Some((offset + within, shape))
    };
    let is_leaf = |shape: &Shape| matches!(shape.kind, Kind::Scalar(_) | Kind::String);
    match path.steps.iter().try_fold((0, root), descend).filter(|_| path.names_a_field()).map(unwrap_newtypes)
    {
        Some((offset, shape))
            if is_leaf(shape) || matches!(&shape.kind, Kind::Option(some) if is_leaf(some)) =>
        {
            Binding::Fixed(offset, shape.clone())
        }
        _ => Binding::Dynamic,
    }
}

fn unwrap_newtypes((offset, shape): (usize, &Shape)) -> (usize, &Shape) {
    match &shape.kind {
        Kind::Struct { record, .. } if record.style == Style::Newtype => {
            unwrap_newtypes((offset + record.fields[0].offset, &record.fields[0].shape))
        }
        _ => (offset, shape),
    }
}

impl Program {
    /// Judges an event that need not have been checked. One that cannot be read matches, so that it
    /// goes on to be counted as invalid.
    #[inline]
    pub fn eval(&self, payload: &[u8], facts: &FilterContext<'_>) -> Verdict {
        match &self.probes {
            Some(probes) => probes.run(payload).unwrap_or(true).into(),
            None => self.interpret(payload, facts),
        }
    }

    fn interpret(&self, payload: &[u8], facts: &FilterContext<'_>) -> Verdict {
        if self.checks && !self.layout.accepts(payload) {
            return Verdict::Match;
        }
        let Ok(content) = Content::new(&self.layout, payload) else { return Verdict::Match };
        judge(&self.filter, &self.bindings, &content, facts).unwrap_or(Verdict::Match)
    }
}

/// `None` if the event cannot be read.
fn judge(
    filter: &Filter,
    bindings: &[Binding],
    content: &Content<'_>,
    facts: &FilterContext<'_>,
) -> Option<Verdict> {
    let Node::Text(parsed) = filter.node() else { return judge_composed(filter, bindings, content, facts) };
    match (Evaluation { parsed, bindings, content, facts }).truth(&parsed.root) {
        Ok(truth) => Some((truth == Some(true)).into()),
        Err(Stop::Undefined) => Some(Verdict::NoMatch),
        Err(Stop::Fault) => Some(Verdict::Fault),
        Err(Stop::Unreadable) => None,
    }
}

/// A fault is an unknown here, so that no order of operands and no `not` turns one into a match.
fn judge_composed(
    filter: &Filter,
    mut bindings: &[Binding],
    content: &Content<'_>,
    facts: &FilterContext<'_>,
) -> Option<Verdict> {
    let (operands, decisive) = match filter.node() {
        Node::Text(_) => return judge(filter, bindings, content, facts),
        Node::All => return Some(Verdict::Match),
        Node::Refused(_) => return Some(Verdict::NoMatch),
        Node::Types(types) => {
            let [family, name, _] = content.names();
            return Some(types.iter().any(|wanted| wanted.matches(family, name)).into());
        }
        Node::Not(inner) => {
            let verdict = judge(inner, bindings, content, facts)?;
            return Some(if verdict == Verdict::Fault {
                verdict
            } else {
                (verdict == Verdict::NoMatch).into()
            });
        }
        Node::And(operands) => (operands, Verdict::NoMatch),
        Node::Or(operands) => (operands, Verdict::Match),
    };
    let mut result = Verdict::from(decisive == Verdict::NoMatch);
    for operand in operands {
        match judge(operand, bindings, content, facts)? {
            verdict if verdict == decisive => return Some(decisive),
            Verdict::Fault => result = Verdict::Fault,
            _ => {}
        }
        bindings = bindings.get(operand.path_count()..).unwrap_or_default();
    }
    Some(result)
}
