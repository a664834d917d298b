// The search runs in a Web Worker, which browsers refuse to a page that was opened from disk.
// There, a hidden frame runs the worker's script in its place.
if (location.protocol === "file:") {
  window.Worker = class extends EventTarget {
    #started;

    constructor(url) {
      super();
      const frame = Object.assign(document.createElement("iframe"), {hidden: true});
      this.#started = new Promise(resolve => frame.addEventListener("load", () => {
        const scope = frame.contentWindow, script = scope.document.createElement("script");
        scope.postMessage = data => this.dispatchEvent(new MessageEvent("message", {data}));
        script.src = new URL(url, location.href);
        script.onload = () => resolve(scope);
        scope.document.head.append(script);
      }, {once: true}));
      frame.srcdoc = "<!doctype html>";
      document.body.append(frame);
    }

    async postMessage(data) {
      const scope = await this.#started;
      // The frame's own copy, since the script asks whether its lists are instances of Array.
      scope.dispatchEvent(new MessageEvent("message", {data: scope.structuredClone(data)}));
    }
  };
}
