// Drawing. Text from the model is only ever appended as text, never parsed as markup.

const SVG = "http://www.w3.org/2000/svg";
const BARS_FOR = 6;
const BARS_AGAINST = 3;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
export const note = (text) => html("p", { class: "quiet" }, text);
export const userLink = (user) => `#${new URLSearchParams({ user })}`;
const svg = (tag, attributes, ...children) => filled(document.createElementNS(SVG, tag), attributes, children);

export function tasteChart(features) {
  const weighted = features.filter(({ feature }) => feature !== "(intercept)");
  const shown = [
    ...weighted.filter(({ weight }) => weight > 0).slice(0, BARS_FOR),
    ...weighted.filter(({ weight }) => weight < 0).slice(-BARS_AGAINST),
  ];
  if (!shown.length) return [note("Nothing is known of this user's taste yet.")];
  const longest = Math.max(...shown.map(({ weight }) => Math.abs(weight)));
  const rows = shown.flatMap(({ feature, weight }) => {
    const length = (50 * Math.abs(weight)) / longest;
    const bar = { x: `${weight > 0 ? 50 : 50 - length}%`, width: `${length}%`, height: "100%", rx: 2 };
    return [
      html("span", {}, feature),
      svg(
        "svg",
        { "aria-hidden": true },
        svg("rect", { ...bar, class: weight > 0 ? "for" : "against" }),
        svg("line", { x1: "50%", x2: "50%", y2: "100%", class: "axis" }),
      ),
      html("span", { class: "figure" }, `${weight > 0 ? "+" : "−"}${Math.abs(weight).toFixed(2)}`),
    ];
  });
  return [note("The features that draw this user most, and least."), html("div", { class: "bars" }, ...rows)];
}

export function trustGraph({ users, links, trusts, trusted_by: trustedBy }) {
  const [centre, ...others] = users;
  if (!others.length) return [note("This user has no links.")];
  const angle = (place) => (2 * Math.PI * (place + 0.5)) / others.length;
  const places = new Map(others.map(({ user }, place) => [user, [115 * Math.sin(angle(place)), -115 * Math.cos(angle(place))]]));
  places.set(centre.user, [0, 0]);
  const trusted = new Set(links.filter(({ truster }) => truster === centre.user).map(({ trustee }) => trustee));

  const lines = links.map(({ truster, trustee }) => {
    const [[x1, y1], [x2, y2]] = [places.get(truster), places.get(trustee)];
    return svg("line", { x1, y1, x2, y2, class: [truster, trustee].includes(centre.user) ? "own" : "" });
  });
  const nodes = others.map(({ user, title }) => {
    const [x, y] = places.get(user);
    const label = { x: x * 1.11, y: y * 1.13 + 4, "text-anchor": x < 0 ? "end" : "start" };
    const role = trusted.has(user) ? "trusted" : "truster";
    return svg(
      "a",
      { href: userLink(user), class: role, "aria-label": `${title}, ${role}` },
      svg("title", {}, title),
      svg("circle", { cx: x, cy: y, r: 7 }),
      svg("text", label, title.length > 12 ? `${title.slice(0, 11)}…` : title),
    );
  });
  const middle = svg("g", { class: "centre" }, svg("title", {}, centre.title), svg("circle", { r: 9 }));
  const partial = trusted.size < trusts || others.length < trustedBy ? " The most active are shown." : "";
  return [
    note(`Trusts ${trusts} (filled) and is trusted by ${trustedBy}.${partial}`),
    svg("svg", { class: "graph", viewBox: "-220 -145 440 290", role: "group" }, ...lines, middle, ...nodes),
  ];
}
