// What the server cannot say: that it or a picture is gone, or that a file will never reach it.
const HEARTBEAT_MS = 3000;

document.documentElement.style.setProperty("--drop", JSON.stringify(settings.words.drop));

function notify(message, values = {}) {
  document.getElementById("notice")?.remove();
  if (!message) return;
  const notice = Object.assign(document.createElement("div"), {id: "notice", role: "alert"});
  notice.dataset.message = message;
  notice.textContent = settings.words[message].replace(/{(\w+)}/g, (_, key) => values[key]);
  document.body.append(notice);
}

function checkUpload(event) {
  const source = event.dataTransfer ?? event.target;
  if (!source.files?.length) return;
  const folder = [...source.items ?? []].map(item => item.webkitGetAsEntry()).find(entry => entry?.isDirectory);
  const large = [...source.files].find(file => file.size > settings.megabytes * 2 ** 20);
  const refused = folder ?? large;
  notify(refused && (folder ? "folder" : "large file"), {name: refused?.name, megabytes: settings.megabytes});
  if (!refused) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  if (event.type === "change") source.value = "";
}

async function checkServer() {
  try {
    const answer = await fetch("gradio_api/app_id");
    const {app_id} = answer.status === 401 ? {} : await answer.json(); // a restart changes the password
    if (app_id !== window.gradio_config.app_id) notify("restarted");
    else if (document.getElementById("notice")?.dataset.message === "stopped") notify(null);
  } catch {
    notify("stopped");
  }
}

// A gallery's Save writes whatever the server answers into the PNG, an error's text included.
const plainFetch = window.fetch.bind(window);
window.fetch = async (resource, options) => {
  const answer = await plainFetch(resource, options);
  if (!answer.url.includes("/gradio_api/file=")) return answer;
  notify(answer.ok ? null : "expired");
  if (!answer.ok) throw new Error(settings.words.expired);
  return answer;
};

for (const type of ["drop", "change"]) window.addEventListener(type, checkUpload, true);
setInterval(checkServer, HEARTBEAT_MS);
