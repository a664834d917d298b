// A photo or an album. Gradio runs this with element, props, trigger, upload and server in scope.
// The value is the uploads' paths, and so what is on screen is what a model gets.
const {say, notify, begin, end, megabytes} = window.tuwen;
const find = selector => element.querySelector(selector);
const most = Number(find(".picker").dataset.most), list = find("ol"), input = find("input");
let earlierFiles = Promise.resolve(); // photos are added in the order in which they came

function publish() {
  const items = [...list.children];
  props.value = items.map(item => item.dataset.path);
  if (most === 1) return;
  find(".clear").hidden = !items.length;
  items.forEach((item, index) => {
    item.querySelector(".number").textContent = index + 1;
    item.querySelector(".earlier").disabled = index === 0;
    item.querySelector(".later").disabled = index === items.length - 1;
  });
}

/** Returns why the file was not added, if it was not. */
async function add(file) {
  const {name} = file;
  if (file.size > megabytes * 2 ** 20) return say("large file", {name, megabytes});
  const {path} = await upload(file);
  const {picture, reason} = await server.preview(path);
  if (reason) return say("bad photo", {name, reason});
  const item = find("template").content.firstElementChild.cloneNode(true);
  item.dataset.path = path;
  Object.assign(item.querySelector("img"), {src: picture, alt: name, title: name});
  if (most === 1) list.replaceChildren();
  list.append(item);
  publish();
  trigger("upload");
}

async function addAll(files, folders) {
  const faults = folders.map(name => say("folder", {name}));
  let added = 0;
  for (const file of files.filter(file => !folders.includes(file.name))) {
    if ((most === 1 ? added : list.children.length) >= most) {
      faults.push(say(most === 1 ? "one photo" : "full album", {name: file.name, most}));
      break;
    }
    const fault = await add(file).catch(() => say("no upload", {name: file.name}));
    if (fault) faults.push(fault);
    else added++;
  }
  if (faults.length) notify(faults.join("\n"));
}

function take(files, folders = []) {
  notify(null);
  begin("upload");
  earlierFiles = earlierFiles.then(() => addAll(files, folders)).finally(() => end("upload"));
}

// A move shifts the neighbour, so that the pressed button keeps the keyboard's focus.
const BUTTONS = {
  zone: () => input.click(),
  clear: () => list.replaceChildren(),
  remove: item => item.remove(),
  earlier: item => item.after(item.previousElementSibling),
  later: item => item.before(item.nextElementSibling),
};

element.addEventListener("click", ({target}) => {
  BUTTONS[target.closest("button")?.className]?.(target.closest("li"));
  publish();
});

input.addEventListener("change", () => {
  take([...input.files]);
  input.value = ""; // or the same file could not be chosen again
});

// Anywhere on the open tab will do.
window.addEventListener("drop", ({dataTransfer: {files, items}}) => {
  if (!files.length || !element.offsetParent) return;
  const folders = [...items].map(item => item.webkitGetAsEntry()).filter(each => each?.isDirectory);
  take([...files], folders.map(folder => folder.name));
});
