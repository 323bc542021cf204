import { html, note, tasteChart, trustGraph, userLink } from "./charts.js";

const BASES = {
  "own history": "From own history.",
  friends: "Through friends.",
  features: "From attributes.",
  population: "Nothing personal is known, so this is the list for everybody.",
};
const byId = (id) => document.getElementById(id);
const nameOf = ({ item, title }) => (title && title !== item ? title : `Item ${item}`);
const ratings = new Map();
let model;
let key = "";

async function ask(path, query = {}, body = undefined) {
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { headers, ...options });
  const answer = await response.json();
  byId("key-form").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(key ? "That is not the API key." : "This server needs its API key.");
  if (!response.ok) throw new Error(answer.detail[0].msg ?? answer.detail);
  return answer;
}

// Runs `load` and then the drawing that it returns, unless a later call has overtaken it.
function latest(load) {
  let calls = 0;
  return async (...values) => {
    const call = ++calls;
    try {
      const draw = await load(...values);
      if (call !== calls) return;
      byId("trouble").hidden = true;
      await draw();
    } catch (error) {
      Object.assign(byId("trouble"), { hidden: false, textContent: error.message });
    }
  };
}

function drawList(list, basis, items) {
  basis.textContent = items.length ? BASES[items[0].basis] : "There is nothing left to recommend.";
  list.replaceChildren(
    ...items.map(({ rank, item, title, reason, prediction }) =>
      html(
        "li",
        {},
        html("span", { class: "rank" }, rank),
        html("div", { class: "name" }, html("strong", {}, nameOf({ item, title })), note(reason)),
        prediction === undefined ? "" : html("span", { class: "rating", title: "Predicted rating" }, `★ ${prediction.toFixed(1)}`),
      ),
    ),
  );
}

const showUser = latest(async (user) => {
  const context = byId("context").value;
  const { items, known } = await ask("recommend", { user, reasons: true, ...(context && { context }) });
  const [taste, trust] = await Promise.all([
    known && model.counts["item features"] && ask("profile", { user }),
    known && ask("neighbourhood", { user, n: 10 }),
  ]);
  return () => {
    byId("list-title").textContent = `For ${user}${known ? "" : ", who is not in the model"}`;
    drawList(byId("list"), byId("list-basis"), items);
    byId("taste").replaceChildren(...(known && !taste ? [note("The model has no item features.")] : tasteChart(taste.features ?? [])));
    byId("trust").replaceChildren(...trustGraph(trust || { users: [] }));
  };
});

const suggestUsers = latest(async () => {
  const { users } = await ask("search/users", { q: byId("user").value });
  return () => byId("users").replaceChildren(...users.map(({ user, title }) => html("option", { value: user }, title)));
});

const showOwnList = latest(async () => {
  const { items } = await ask("recommend", {}, { items: Object.fromEntries(ratings), reasons: true });
  return () => drawList(byId("own-list"), byId("own-basis"), items);
});

// The choices for one item: whole numbers on a short scale, five steps on another or, without ratings, just "like".
function levels() {
  if (!model.scale) return [null];
  const [low, high] = model.scale;
  const [first, last] = [Math.ceil(low), Math.floor(high)];
  if (last - first >= 2 && last - first <= 5) return Array.from({ length: last - first + 1 }, (_, step) => first + step);
  const steps = high - low <= 1 && Number.isInteger(high - low) ? high - low : 4;
  return Array.from({ length: steps + 1 }, (_, step) => (step === steps ? high : low + (step * (high - low)) / steps));
}

function choice(found) {
  const [item, title] = [found.item, nameOf(found)];
  const buttons = levels().map((level) => {
    const chosen = () => ratings.has(item) && ratings.get(item) === level;
    const button = html("button", { "aria-pressed": chosen() }, level === null ? "Like" : +level.toFixed(1));
    button.onclick = () => {
      if (chosen()) ratings.delete(item);
      else ratings.set(item, level);
      for (const other of buttons) other.setAttribute("aria-pressed", other === button && chosen());
      showOwnList();
    };
    return button;
  });
  return html("li", {}, html("span", { class: "name" }, title), html("div", { role: "group", "aria-label": title }, ...buttons));
}

const showChoices = latest(async () => {
  const { items } = await ask("search/items", { q: byId("item").value });
  return () => byId("choices").replaceChildren(...(items.length ? items.map(choice) : [html("li", {}, "No item matches.")]));
});

const route = latest(async () => {
  model ??= await introduce();
  const newcomer = location.hash === "#newcomer";
  const named = new URLSearchParams(location.hash.slice(1)).get("user");
  const user = newcomer ? "" : (named ?? (await ask("search/users", { n: 1 })).users[0]?.user ?? "nobody");
  return () => {
    for (const [view, shown] of [["user", !newcomer], ["newcomer", newcomer]]) {
      byId(`${view}-view`).hidden = !shown;
      byId(`to-${view}`).ariaCurrent = shown ? "page" : null;
    }
    if (newcomer) return Promise.all([showChoices(), showOwnList()]);
    byId("user").value = user;
    return showUser(user);
  };
});

async function introduce() {
  const about = await ask("model");
  const counts = ["users", "items", "interactions", "links"].filter((name) => about.counts[name]);
  byId("about").textContent = [about.model, ...counts.map((name) => `${about.counts[name].toLocaleString("en")} ${name}`)].join(" · ");
  const options = about.contexts.map((value) => html("option", { value }, value.replace("=", ": ")));
  byId("context").replaceChildren(html("option", { value: "" }, "any"), ...options);
  byId("context-label").hidden = !options.length;
  return about;
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  key = byId("key").value;
  route();
};
byId("user-form").onsubmit = (event) => {
  event.preventDefault();
  history.pushState(null, "", userLink(byId("user").value));
  route();
};
byId("user").oninput = suggestUsers;
byId("item").oninput = showChoices;
byId("context").onchange = window.onhashchange = route;
route();
