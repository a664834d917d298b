// The bar at the foot of the window: what is being worked on, and what went wrong. It stands in
// for Gradio's progress and toasts, which speak English and may be out of view or cover a result.
const HEARTBEAT_MS = 3000, LAYOUT_MS = 200;
const {words, language, megabytes} = settings;

document.documentElement.lang = language; // Gradio sets the browser's

const bar = Object.assign(document.createElement("div"), {id: "bar"});
bar.innerHTML = `
  <div id="connection" role="alert" hidden></div>
  <div id="notice" role="alert" hidden><span></span><button>×</button></div>
  <div id="progress" hidden><span role="status"></span><span></span></div>`;
const [connection, notice, progress] = bar.children;
notice.lastChild.ariaLabel = words.close;
const jobs = []; // the unfinished ones: "upload", or a kind of model
let started = 0, download = "";

function say(message, values = {}) {
  return words[message].replace(/{(\w+)}/g, (_, key) => values[key]);
}

function notify(text, level = "error") {
  Object.assign(notice, {hidden: !text, className: level});
  notice.firstChild.textContent = text;
}

function showProgress() {
  const lines = [...new Set(jobs)].map(job => say(`${job} at work`));
  const [text, clock] = progress.children, all = [...lines, download].join(" ").trim();
  progress.hidden = !jobs.length;
  if (text.textContent !== all) text.textContent = all;
  clock.textContent = say("seconds", {seconds: Math.floor((Date.now() - started) / 1000)});
  document.body.dataset.jobs = jobs.join(" ");
}

function begin(job) {
  if (!jobs.length) started = Date.now();
  jobs.push(job);
  showProgress();
}

function end(job) {
  jobs.splice(jobs.indexOf(job), 1);
  if (job !== "upload") download = "";
  showProgress();
}

/** On a phone, results are below the controls. */
function reveal(id) {
  setTimeout(() => document.getElementById(id).scrollIntoView({block: "nearest"}), LAYOUT_MS);
}

/** The server's messages arrive as toasts, which page.css hides. */
function relayToasts() {
  for (const toast of document.querySelectorAll(".toast-message-text:not(:empty)")) {
    const text = toast.textContent, is = level => toast.classList.contains(level);
    toast.replaceChildren();
    const isGradios = language === "zh" && !/\p{Script=Han}/u.test(text);
    if (is("info")) download = text;
    else if (is("success")) download = "";
    else if (is("warning")) notify(text, "warning");
    else checkServer().then(answers => answers && notify(isGradios ? say("unexpected") : text));
    showProgress();
  }
}

async function checkServer() {
  let fault = null;
  try {
    const answer = await fetch("gradio_api/app_id");
    const {app_id} = answer.status === 401 ? {} : await answer.json(); // a restart changes the password
    if (app_id !== window.gradio_config.app_id) fault = "restarted";
  } catch {
    fault = "stopped";
  }
  Object.assign(connection, {hidden: !fault, textContent: fault && say(fault)});
  return !fault;
}

/** A plain link would save the server's error as the PNG of a picture that has expired. */
async function save({href, download}) {
  const answer = await fetch(href);
  if (!answer.ok) return notify(say("expired"));
  const link = document.createElement("a");
  Object.assign(link, {href: URL.createObjectURL(await answer.blob()), download}).click();
  URL.revokeObjectURL(link.href);
}

window.addEventListener("click", event => {
  if (event.target.closest("button")) notify(null); // it is about an earlier action
  if (!event.target.matches("a.save")) return;
  event.preventDefault();
  save(event.target).catch(checkServer);
});
window.addEventListener("keydown", event => event.key === "Enter" && notify(null), true);
for (const type of ["dragover", "drop"]) { // or the browser leaves the page to open the file
  window.addEventListener(type, event => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
document.body.append(bar);
new MutationObserver(relayToasts).observe(document.body, {childList: true, subtree: true});
setInterval(checkServer, HEARTBEAT_MS);
setInterval(() => jobs.length && showProgress(), 1000);
window.tuwen = {say, notify, begin, end, reveal, megabytes};
