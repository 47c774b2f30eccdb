export type Child = Node | string | false | undefined | readonly Child[];
export type Attributes = Readonly<Record<string, string | number>>;

/** These could hide or reorder what stands beside them. */
const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

export function byId<T extends HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** `tag` may be followed by classes, as in "p.muted". A string child only ever becomes a text node. */
export function html(tag: string, ...children: Child[]): Element {
  return build("http://www.w3.org/1999/xhtml", tag, children);
}

export function svg(tag: string, attributes: Attributes, ...children: Child[]): Element {
  return set(attributes, build("http://www.w3.org/2000/svg", tag, children));
}

export function set(attributes: Attributes, element: Element): Element {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** An element with a key keeps its place, focus and open state from one update to the next. */
export function keyed(key: string, element: Element): Element {
  return set({ "data-key": key }, element);
}

/** Makes `container` hold `children`, changing as little as it can, and nothing while the reader selects text there. */
export function show(container: Element, ...children: Child[]): void {
  const selection = getSelection();
  if (!selection || selection.isCollapsed || !container.contains(selection.anchorNode)) replace(container, children);
}

/** The same for what must never be out of date, even under a selection. */
export function replace(container: Element, ...children: Child[]): void {
  const hadFocus = container.contains(document.activeElement);
  patchChildren(container, nodesOf(children));
  // When what had the focus has gone, the next Tab should go on from here, and not from the top of the page.
  if (hadFocus && !container.contains(document.activeElement))
    (set({ tabindex: -1 }, container) as HTMLElement).focus({ preventScroll: true });
}

export function table(look: string, columns: readonly string[], bodies: Child): Element {
  const names = columns.map((name) => html("th", name));
  return set({ tabindex: 0 }, html("div.scroll", html(`table.${look}`, html("thead", html("tr", names)), bodies)));
}

function build(namespace: string, tag: string, children: readonly Child[]): Element {
  const [name = "", ...classes] = tag.split(".");
  const element = document.createElementNS(namespace, name);
  element.classList.add(...classes.filter(Boolean));
  element.append(...nodesOf(children));
  return element;
}

function nodesOf(child: Child): Node[] {
  if (!child) return [];
  if (typeof child === "string") return [document.createTextNode(child.replace(INVISIBLE, "\ufffd"))];
  return child instanceof Node ? [child] : child.flatMap(nodesOf);
}

function kindOf(node: Node): string {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : node.nodeName;
}

function patchChildren(parent: Node, wanted: readonly Node[]): void {
  const spare = new Map<string, ChildNode[]>();
  for (const old of [...parent.childNodes].reverse()) {
    const alike = spare.get(kindOf(old)) ?? [];
    spare.set(kindOf(old), alike);
    alike.push(old);
  }
  const nodes = wanted.map((node) => patch(spare.get(kindOf(node))?.pop(), node));
  for (const old of [...spare.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // A node that is moved loses the focus, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old: Node | undefined, wanted: Node): Node {
  if (!old) return wanted;
  if (old instanceof Element && wanted instanceof Element) {
    // Whether a <details> is open is the reader's choice.
    for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
      const value = wanted.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    patchChildren(old, [...wanted.childNodes]);
  } else if (old.nodeValue !== wanted.nodeValue) {
    old.nodeValue = wanted.nodeValue;
  }
  return old;
}
