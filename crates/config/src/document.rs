//! Flattens the parser's trees, across includes, into one list of assignments in file order.

use std::path::Path;
use std::rc::Rc;

use hocon::ScalarValue;
use hocon::parser::{AstField, AstNode};

use crate::error::{ConfigError, Origin};
use crate::limits::{Budget, ITEM_BYTES, check_nesting};
use crate::source::{Sources, included_files};

pub(crate) struct Assignment {
    pub(crate) path: Vec<String>,
    pub(crate) mode: Mode,
    pub(crate) expr: Expr,
    pub(crate) origin: Origin,
    /// How many assignments came before this one's field: all that a self-reference can see.
    pub(crate) earlier: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Set,
    Append,
    /// Joined to a block, as `${base}` is in `a = ${base} { n = 1 }`.
    Extend,
}

pub(crate) enum Expr {
    Scalar(ScalarValue),
    /// Whitespace between the parts of a concatenation.
    Space(String),
    List(Vec<(Expr, Origin)>),
    Block(Vec<Assignment>),
    Concat(Vec<Expr>),
    Substitution {
        path: Vec<String>,
        optional: bool,
        included_at: Rc<[String]>,
    },
}

/// The file being flattened.
struct Scope {
    file: Origin,
    included_at: Rc<[String]>,
    include_depth: usize,
}

#[derive(Default)]
pub(crate) struct Document {
    pub(crate) assignments: Vec<Assignment>,
    pub(crate) budget: Budget,
    sources: Sources,
    /// How deep the list being flattened is; paths start again inside it.
    list_depth: usize,
}

impl Document {
    pub(crate) fn from_text(text: &str) -> Result<Self, ConfigError> {
        let mut document = Self::default();
        let fields = document.sources.text(text)?;
        let scope = Scope {
            file: Origin::default(),
            included_at: [].into(),
            include_depth: 0,
        };
        document.fields(fields, &[], &scope)?;
        Ok(document)
    }

    pub(crate) fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let mut document = Self::default();
        document.file(path, &[], 0)?;
        Ok(document)
    }

    fn file(
        &mut self,
        path: &Path,
        at: &[String],
        include_depth: usize,
    ) -> Result<(), ConfigError> {
        let (fields, file) = self.sources.file(path)?;
        self.fields(
            fields,
            at,
            &Scope {
                file,
                included_at: at.into(),
                include_depth,
            },
        )
    }

    fn fields(
        &mut self,
        fields: Vec<AstField>,
        at: &[String],
        scope: &Scope,
    ) -> Result<(), ConfigError> {
        for AstField {
            key,
            value,
            append,
            pos,
        } in fields
        {
            let origin = scope.file.at(pos.line);
            if let AstNode::Include {
                path: name,
                required,
                is_file,
                ..
            } = value
            {
                // `file(..)` is relative to the working directory, a bare name to the including file.
                let beside = scope
                    .file
                    .file
                    .as_deref()
                    .and_then(Path::parent)
                    .filter(|_| !is_file);
                let directory = beside.unwrap_or(Path::new(""));
                let files = included_files(directory, &name, scope.include_depth, &origin)?;
                if required && files.is_empty() {
                    let missing = directory.join(name);
                    return Err(origin.error(format!("the required file {missing:?} is missing")));
                }
                files
                    .iter()
                    .try_for_each(|file| self.file(file, at, scope.include_depth + 1))?;
            } else {
                let mode = if append { Mode::Append } else { Mode::Set };
                self.field(&[at, &key].concat(), mode, value, &origin, scope)?;
            }
        }
        Ok(())
    }

    fn field(
        &mut self,
        path: &[String],
        mode: Mode,
        value: AstNode,
        origin: &Origin,
        scope: &Scope,
    ) -> Result<(), ConfigError> {
        check_nesting(self.list_depth + path.len(), origin)?;
        let earlier = self.assignments.len();
        let is_block = |node: &AstNode| matches!(node, AstNode::Object { .. });
        let is_list = |node: &AstNode| matches!(node, AstNode::Array { .. });
        let (mode, parts) = match value {
            AstNode::Concat { nodes, .. }
                if mode == Mode::Set
                    && nodes.iter().any(is_block)
                    && !nodes.iter().any(is_list) =>
            {
                (Mode::Extend, nodes)
            }
            value => (mode, vec![value]),
        };
        for part in parts {
            let (expr, fields) = match part {
                AstNode::Scalar {
                    separator: true, ..
                } => continue,
                AstNode::Object { fields, .. } if mode != Mode::Append => {
                    (Expr::Block(Vec::new()), fields)
                }
                part => (self.expr(part, path.len(), origin, scope)?, Vec::new()),
            };
            self.budget
                .spend(path.iter().map(|key| ITEM_BYTES + key.len()).sum(), origin)?;
            let origin = origin.clone();
            self.assignments.push(Assignment {
                path: path.into(),
                mode,
                expr,
                origin,
                earlier,
            });
            self.fields(fields, path, scope)?;
        }
        Ok(())
    }

    fn expr(
        &mut self,
        node: AstNode,
        depth: usize,
        origin: &Origin,
        scope: &Scope,
    ) -> Result<Expr, ConfigError> {
        check_nesting(self.list_depth + depth, origin)?;
        Ok(match node {
            AstNode::Scalar {
                value,
                separator: true,
                ..
            } => Expr::Space(value.raw),
            AstNode::Scalar { value, .. } => Expr::Scalar(value),
            AstNode::Array { items, .. } => {
                let items = items.into_iter().map(|item| {
                    let origin = line_of(&item).map_or(origin.clone(), |line| origin.at(line));
                    Ok((self.expr(item, depth + 1, &origin, scope)?, origin))
                });
                Expr::List(items.collect::<Result<_, _>>()?)
            }
            AstNode::Concat { nodes, .. } => {
                let parts = nodes
                    .into_iter()
                    .map(|part| self.expr(part, depth, origin, scope));
                Expr::Concat(parts.collect::<Result<_, _>>()?)
            }
            AstNode::Object { fields, .. } => {
                let outer = self.assignments.len();
                self.list_depth += depth;
                self.fields(fields, &[], scope)?;
                self.list_depth -= depth;
                Expr::Block(self.assignments.split_off(outer))
            }
            AstNode::Substitution {
                segments,
                optional,
                list_suffix: false,
                ..
            } => {
                let path: Vec<_> = segments.into_iter().map(|segment| segment.text).collect();
                check_nesting(path.len(), origin)?;
                Expr::Substitution {
                    path,
                    optional,
                    included_at: Rc::clone(&scope.included_at),
                }
            }
            _ => return Err(origin.error("expected a value, or a substitution without `[]`")),
        })
    }
}

fn line_of(node: &AstNode) -> Option<usize> {
    use AstNode::*;
    match node {
        Scalar { pos, .. } | Concat { pos, .. } | Substitution { pos, .. } => Some(pos.line),
        Object { pos, .. } | Array { pos, .. } => Some(pos.line),
        _ => None,
    }
}
