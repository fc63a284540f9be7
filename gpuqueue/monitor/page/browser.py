"""What the live page runs in the reader's browser."""

from __future__ import annotations

from collections.abc import Sequence

from bokeh.models import CustomJS, Div, GlobalInlineStyleSheet

# Dask pins its navbar over the page and leaves room for one line, though it wraps in a narrower window.
_NAVBAR_IN_FLOW = """
html body { height: auto; padding-top: 0; }
body .navbar { position: sticky; margin: 0 -10px; }
"""

# Bokeh builds a Div's elements anew at each change, which loses the scroll, the focus and a click under way.
_PATCH_IN_PLACE = """
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patch(shown, wanted) {
  const spare = new Map();
  for (const node of shown.childNodes) {
    spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  }
  const pairs = [...wanted.childNodes].map((node) => [spare.get(identity(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  pairs.forEach(([old, node], at) => {
    if (shown.childNodes[at] !== (old ?? node)) shown.insertBefore(old ?? node, shown.childNodes[at] ?? null);
    if (old instanceof Element) {
      for (const {name} of [...old.attributes]) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const {name, value} of node.attributes) old.setAttribute(name, value);
      patch(old, node);
    } else if (old && old.data !== node.data) {
      old.data = node.data;
    }
  });
}

const views = panels.map((panel) => Bokeh.index.find_one(panel));
let isPressed = false, focusedHref = null;

function update(view) {
  if (isPressed) return;  // a row must not move from under a click
  if (document.activeElement !== document.body) {
    focusedHref = views.map((one) => one.shadow_el.activeElement?.href).find(Boolean);
  }
  const wanted = document.createElement("div");
  wanted.innerHTML = view.model.text;
  patch(view.markup_el, wanted);
  // A job's row moves when the job ends, and the focus follows it.
  if (focusedHref && document.activeElement === document.body) {
    const links = views.flatMap((one) => [...one.markup_el.querySelectorAll("a")]);
    links.find((link) => link.href === focusedHref)?.focus({preventScroll: true});
  }
}

for (const view of views) view.render = () => update(view);
addEventListener("pointerdown", (event) => {
  focusedHref = null;
  isPressed = event.button === 0 && event.composedPath()[0] instanceof HTMLAnchorElement;
});
for (const name of ["pointerup", "pointercancel", "blur"]) {
  addEventListener(name, () => setTimeout(() => { isPressed = false; views.forEach(update); }));
}
"""

_SHOW_LOSS = "if (!notice.tags.length) notice.setv({text}, {sync: false});"
_CONFIRM = 'if (!notice.tags.includes("seen")) notice.tags = [...notice.tags, "seen"];'


def navbar_in_flow() -> GlobalInlineStyleSheet:
    return GlobalInlineStyleSheet(css=_NAVBAR_IN_FLOW)


def patch_in_place(panels: Sequence[Div]) -> CustomJS:
    """From when this runs, a change of a panel's text touches only the elements that differ."""
    return CustomJS(args={"panels": list(panels)}, code=_PATCH_IN_PLACE)


def show_loss(notice: Div, html: str) -> CustomJS:
    """Writes `html` in the notice, unless the server has tagged that as its last word."""
    return CustomJS(args={"notice": notice, "text": html}, code=_SHOW_LOSS)


def confirm_receipt(notice: Div) -> CustomJS:
    """Adds the tag "seen", which tells the server that all it sent before has arrived."""
    return CustomJS(args={"notice": notice}, code=_CONFIRM)
