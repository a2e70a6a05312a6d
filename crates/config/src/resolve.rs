//! Applies a document's assignments, and fills in its substitutions.
//!
//! The parser's own resolver remembers one earlier value for each key, so a default under two unset
//! `${?ENV}` overrides is lost. It also has no bound on time, memory or stack, and forgets lines.
//!
//! 1. The value at a path is every assignment above, at or below it, applied in file order.
//! 2. An assignment that a later one hides is never evaluated; any other, once.
//! 3. A substitution of its own key, or of a key inside it, sees only earlier assignments.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use crate::document::{Assignment, Document, Expr, Mode};
use crate::error::{ConfigError, Origin, dotted};
use crate::layer::Layer;
use crate::limits::{Budget, MAX_SUBSTITUTION_DEPTH, check_nesting};
use crate::value::{Kind, Value};

/// `None` is what an optional substitution of nothing gives.
type Outcome<T = Value> = Result<Option<T>, ConfigError>;

pub(crate) fn resolve(document: Document) -> Outcome {
    let assignments = &document.assignments;
    let mut by_path = BTreeMap::<_, AtPath>::new();
    for (index, assignment) in assignments.iter().enumerate() {
        let at = by_path.entry(&*assignment.path).or_default();
        at.all.push(index);
        if !matches!(assignment.expr, Expr::Block(_)) || assignment.mode == Mode::Append {
            at.reaching_below.push(index);
        }
    }
    let states = vec![State::Untouched; assignments.len()];
    let mut resolver = Resolver {
        assignments,
        by_path,
        states,
        budget: document.budget,
        depth: 0,
    };
    resolver.value_at(&[], assignments.len(), &Origin::default())
}

#[derive(Clone)]
enum State {
    Untouched,
    Evaluating,
    Done(Option<Rc<Value>>),
}

/// The assignments to one path.
#[derive(Default)]
struct AtPath {
    all: Vec<usize>,
    /// Leaves out those that only open a block, of which there can be thousands.
    reaching_below: Vec<usize>,
}

struct Resolver<'a> {
    assignments: &'a [Assignment],
    by_path: BTreeMap<&'a [String], AtPath>,
    states: Vec<State>,
    budget: Budget,
    depth: usize,
}

impl Resolver<'_> {
    /// The value that the first `count` assignments give to `path`.
    fn value_at(&mut self, path: &[String], count: usize, asker: &Origin) -> Outcome {
        let above = (0..path.len()).filter_map(|depth| self.by_path.get(&path[..depth]));
        let below = self
            .by_path
            .range(path..)
            .take_while(|(key, _)| key.starts_with(path));
        let above = above.flat_map(|at| &at.reaching_below);
        let mut related: Vec<_> = above
            .chain(below.flat_map(|(_, at)| &at.all))
            .copied()
            .collect();
        self.budget.spend(size_of_val(&*related), asker)?;
        related.retain(|&index| index < count);
        related.sort_unstable();

        let mut hidden = HashSet::new();
        let mut layers = Vec::new();
        for index in related.into_iter().rev() {
            let assignment = &self.assignments[index];
            let inside = assignment.path.get(path.len()..).unwrap_or_default();
            if (0..=inside.len()).any(|depth| hidden.contains(&inside[..depth])) {
                continue;
            }
            let Some(whole) = self.assigned(index)? else {
                layers.extend(Layer::parent_block(inside, assignment));
                continue;
            };
            let descent = path.get(assignment.path.len()..).unwrap_or_default();

            let value = match whole.find(descent) {
                Ok(Some(value)) => value,
                Ok(None) => continue,
                // Something that is not a block stood above `path` here, and wiped it out.
                Err(_) => break,
            };
            if assignment.mode != Mode::Append && !value.is_block() {
                hidden.insert(inside);
            }
            self.budget.spend(value.measure().0, &assignment.origin)?;
            layers.push(Layer::new(inside, value.clone(), assignment));
        }
        let mut result = None;
        layers
            .into_iter()
            .rev()
            .try_for_each(|layer| layer.apply(&mut result))?;
        Ok(result)
    }

    fn assigned(&mut self, index: usize) -> Outcome<Rc<Value>> {
        let assignment = &self.assignments[index];
        let Assignment { path, origin, .. } = assignment;
        match &self.states[index] {
            State::Done(value) => return Ok(value.clone()),
            State::Evaluating => {
                return Err(origin
                    .error("its substitutions form a cycle")
                    .with_key(path));
            }
            State::Untouched => self.states[index] = State::Evaluating,
        }
        let value = self.right_side(assignment, assignment)?.map(Rc::new);
        check_nesting(
            path.len() + value.as_ref().map_or(0, |value| value.measure().1),
            origin,
        )?;
        self.states[index] = State::Done(value.clone());
        Ok(value)
    }

    /// `owner` is the assignment itself, or, inside a list, the assignment of that list.
    fn right_side(&mut self, assignment: &Assignment, owner: &Assignment) -> Outcome {
        match self.evaluate(&assignment.expr, &assignment.origin, owner)? {
            Some(value) if assignment.mode == Mode::Extend && !value.is_block() => {
                Err(cannot_join(value.noun(), "a block", assignment))
            }
            value if assignment.mode == Mode::Append => Ok(Some(Value::new(
                Kind::List(value.into_iter().collect()),
                &assignment.origin,
            ))),
            value => Ok(value),
        }
    }

    fn evaluate(&mut self, expr: &Expr, origin: &Origin, owner: &Assignment) -> Outcome {
        if self.depth > MAX_SUBSTITUTION_DEPTH {
            let limit = MAX_SUBSTITUTION_DEPTH;
            return Err(origin.error(format!(
                "substitutions chain past the limit of {limit} levels"
            )));
        }
        self.depth += 1;
        let value = match expr {
            Expr::Scalar(scalar) => Some(Value::new(Kind::Scalar(scalar.clone()), origin)),
            Expr::Space(space) => Some(Value::text(space.clone(), origin)),
            Expr::List(items) => {
                let mut list = Vec::new();
                for (item, origin) in items {
                    list.extend(self.evaluate(item, origin, owner)?);
                }
                Some(Value::new(Kind::List(list), origin))
            }
            Expr::Block(assignments) => {
                let mut block = Some(Value::empty_block(origin));
                for inner in assignments {
                    let layer = match self.right_side(inner, owner)? {
                        Some(value) => Some(Layer::new(&inner.path, value, inner)),
                        None => Layer::parent_block(&inner.path, inner),
                    };
                    layer.map_or(Ok(()), |layer| layer.apply(&mut block))?;
                }
                block
            }
            Expr::Concat(parts) => self.concatenate(parts, origin, owner)?,
            Expr::Substitution {
                path,
                optional,
                included_at,
            } => {
                let value = self.substitute(path, included_at, origin, owner)?;
                if value.is_none() && !optional {
                    return Err(undefined(path, origin, owner));
                }
                value
            }
        };
        self.depth -= 1;
        Ok(value)
    }

    /// Looks under the key where the file was included, then at the root, then in the environment.
    fn substitute(
        &mut self,
        path: &[String],
        included_at: &[String],
        origin: &Origin,
        owner: &Assignment,
    ) -> Outcome {
        let nested = (!included_at.is_empty()).then(|| [included_at, path].concat());
        for path in nested.as_deref().into_iter().chain([path]) {
            let is_own = path.starts_with(&owner.path);
            let count = if is_own {
                owner.earlier
            } else {
                self.assignments.len()
            };
            if let Some(value) = self.value_at(path, count, origin)? {
                return Ok(Some(value));
            }
        }
        let Some(variable) = std::env::var_os(path.join(".")) else {
            return Ok(None);
        };
        self.budget.spend(variable.len(), origin)?;
        let text = variable.into_string().map_err(|_| {
            origin.error(format!(
                "the environment variable {} is not UTF-8",
                dotted(path)
            ))
        })?;
        Ok(Some(Value::text(text, origin)))
    }

    fn concatenate(&mut self, parts: &[Expr], origin: &Origin, owner: &Assignment) -> Outcome {
        let mut values = Vec::new();
        for part in parts {
            let is_space = matches!(part, Expr::Space(_));
            values.extend(
                self.evaluate(part, origin, owner)?
                    .map(|value| (value, is_space)),
            );
        }
        if values
            .iter()
            .any(|(value, _)| !matches!(value.kind, Kind::Scalar(_)))
        {
            values.retain(|(_, is_space)| !is_space);
        }
        if values
            .iter()
            .any(|(value, _)| matches!(value.kind, Kind::List(_)))
        {
            values
                .iter_mut()
                .for_each(|(value, _)| value.coerce_to_list());
        }
        let mut values = values.into_iter().map(|(value, _)| value);
        let Some(mut joined) = values.next() else {
            return Ok(None);
        };
        joined.origin = origin.clone();
        for next in values {
            match (&mut joined.kind, next.kind) {
                (Kind::Scalar(left), Kind::Scalar(right)) => {
                    left.raw += &right.raw;
                    left.value_type = hocon::ScalarType::String;
                }
                (Kind::List(left), Kind::List(right)) => left.extend(right),
                (Kind::Block(_), right @ Kind::Block(_)) => joined.merge(Value::new(right, origin)),
                (_, right) => {
                    return Err(cannot_join(
                        joined.noun(),
                        Value::new(right, origin).noun(),
                        owner,
                    ));
                }
            }
        }
        Ok(Some(joined))
    }
}

fn cannot_join(left: &str, right: &str, assignment: &Assignment) -> ConfigError {
    let message = format!("cannot join {left} and {right}; is a comma or a new line missing?");
    assignment.origin.error(message).with_key(&assignment.path)
}

fn undefined(path: &[String], origin: &Origin, owner: &Assignment) -> ConfigError {
    let name = dotted(path);
    let key = if path.starts_with(&owner.path) {
        "an earlier value of this key"
    } else {
        "a key"
    };
    let message = format!(
        "${{{name}}} is neither {key} nor an environment variable; set it, or write ${{?{name}}}"
    );
    origin.error(message).with_key(&owner.path)
}
