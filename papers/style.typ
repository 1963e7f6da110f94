// The paper's layout. `tables` is filled in by build.py.
#let tables = json(bytes(sys.inputs.tables))

#let paper(title, abstract, body) = {
  set document(title: title, date: none)
  set page(paper: "a4", margin: (x: 2.5cm, y: 2.4cm), numbering: "1")
  set text(font: "New Computer Modern", size: 10pt)
  set par(justify: true)
  set heading(numbering: "1")
  set figure(kind: table)
  set table(stroke: none, inset: (x: 4pt, y: 2.8pt))
  show heading: set block(above: 1.5em, below: 0.9em)
  show figure: set block(above: 1.4em, below: 1.4em)
  show figure.caption: set text(size: 9pt)
  show figure.where(kind: table): set figure.caption(position: top)
  show figure.where(kind: "claim"): set block(breakable: true, above: 1.2em, below: 0.9em)
  show figure.where(kind: "claim"): it => align(left)[
    *#it.supplement #it.counter.display()* (#it.caption.body). #it.body
  ]
  align(center, text(17pt, weight: "bold", title))
  pad(x: 1.2cm, y: 0.8em, text(9.5pt)[*Abstract.* #abstract])
  body
}

#let theorem(name, body) = figure(kind: "claim", supplement: "Theorem", caption: name, emph(body))
#let proof(body) = [_Proof._ #body #h(1fr) $square$]

#let ruled(header, rows, align: left, size: 8.5pt) = {
  set text(size: size)
  set par(justify: false)
  // Headings may wrap, but the names of the rows may not.
  let names() = calc.max(..rows.map(row => measure(row.first()).width)) + 9pt
  context table(
    columns: (names(), ..(auto,) * (header.len() - 1)),
    column-gutter: if header.len() < 8 { 1em } else { 0pt },
    align: align,
    table.hline(stroke: 0.8pt),
    table.header(..header),
    table.hline(stroke: 0.4pt),
    ..rows.flatten(),
    table.hline(stroke: 0.8pt),
  )
}

// A table of the manual, whose cells may be **bold** or `code`.
#let results(name) = {
  let cell(text) = {
    if text.starts-with("**") { strong(text.replace("**", "")) }
    else if text.starts-with("`") { raw(text.replace("`", "")) }
    else { text }
  }
  let (header, ..rows) = tables.at(name).map(row => row.map(cell))
  ruled(header, rows, align: (x, y) => bottom + if x == 0 { left } else { right })
}

#let rules() = ruled(
  size: 7.5pt,
  ([Rule], [Formula], [Equals], [Provided that]),
  tables.rules.map(((name, lhs, rhs, when)) => (
    raw(name),
    eval(lhs, mode: "math"),
    eval(rhs, mode: "math"),
    if when != "\"true\"" { eval(when, mode: "math") } else [],
  )),
)
