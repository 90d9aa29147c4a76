"use strict";

const CAMERA_SIDE = 640;
const CAMERA_PAUSE_MS = 150;
const get = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const number = (value) => value.toLocaleString("en", Math.abs(value) < 1e5 ? { maximumSignificantDigits: 5 } : { maximumFractionDigits: 0 });
let latest = 0;

function show({ guess = "", detail = "", problem = "", chances = [], unsure = false }) {
  get("guess").textContent = guess;
  get("guess").classList.toggle("unsure", unsure);
  get("detail").textContent = detail;
  get("problem").textContent = problem;
  get("problem").hidden = !problem;
  get("chances").replaceChildren(...chances.map(([name, share]) => {
    const [line, label, figure, bar] = ["div", "span", "span", "progress"].map((tag) => document.createElement(tag));
    label.textContent = name;
    figure.textContent = percent(share);
    bar.value = share;
    line.append(label, figure, bar);
    return line;
  }));
}

// Shows what `describe` makes of the answer, unless a later request has been sent meanwhile.
async function ask(body, describe) {
  const own = ++latest;
  const limit = document.querySelector("main").dataset.megabytes;
  let shown = { problem: `The file is over ${limit} MB.` };
  try {
    if (body.size <= limit * 2 ** 20) {
      const reply = await (await fetch("predict", { method: "POST", body })).json();
      const problem = reply.error ?? reply.predictions[0].error;
      shown = problem ? { problem } : describe(reply.predictions[0]);
    }
  } catch {
    shown = { problem: "The server does not answer. Is train.serve still running?" };
  }
  if (own === latest) show(shown);
}

function describePhoto(row) {
  const chances = ["", "_2", "_3"].filter((n) => row[`label${n}`]).map((n) => [row[`label${n}`], row[`confidence${n}`]]);
  if (row.known !== false) return { guess: row.label, chances };
  return { guess: "Unknown", detail: "This is unlike the training photos. The nearest classes:", chances, unsure: true };
}

function describeRow(row) {
  const problem = row.warning ?? "";
  if (typeof row.prediction === "number") {
    const detail = typeof row.low === "number" ? `90% interval: ${number(row.low)} to ${number(row.high)}` : "";
    return { guess: number(row.prediction), detail, problem };
  }
  const chances = Object.entries(row)
    .filter(([name, share]) => name.startsWith("probability_") && typeof share === "number")
    .map(([name, share]) => [name.slice("probability_".length), share])
    .sort((one, other) => other[1] - one[1]);
  return { guess: row.prediction, problem, chances: chances.length ? chances : [[row.prediction, row.confidence]] };
}

// As text, 1.234 would be read with the decimal mark of the training files.
function cell({ value, dataset }) {
  const isFraction = dataset.kind === "number" && value.includes(".") && Number.isFinite(Number(value));
  return isFraction ? Number(value) : value;
}

function setUpRow(form) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const cells = [...form.querySelectorAll("input")].map((input) => [input.dataset.column, cell(input)]);
    await ask(new Blob([JSON.stringify([Object.fromEntries(cells)])], { type: "application/json" }), describeRow);
    get("answer").scrollIntoView({ block: "nearest" });
  };
}

function setUpPhotos() {
  const [photo, video, camera] = ["photo", "video", "camera"].map(get);
  const display = (element) => [get("hint"), photo, video].forEach((each) => (each.hidden = each !== element));

  function stopCamera() {
    video.srcObject?.getTracks().forEach((track) => track.stop());
    video.srcObject = null;
    camera.textContent = "Use the camera";
    display(get("hint"));
  }

  function take(file) {
    if (!file) return;
    stopCamera();
    URL.revokeObjectURL(photo.src);
    photo.src = URL.createObjectURL(file);
    display(photo);
    ask(file, describePhoto);
    get("file").value = "";
  }

  async function watch() {
    let stream;
    try {
      camera.disabled = true;
      video.srcObject = stream = await navigator.mediaDevices.getUserMedia({ video: true });
      display(video);
      await video.play();
    } catch (error) {
      stopCamera();
      return show({ problem: `The camera cannot be used: ${error.message}` });
    } finally {
      camera.disabled = false;
    }
    camera.textContent = "Stop the camera";
    const canvas = document.createElement("canvas");
    while (video.srcObject === stream) {
      const scale = Math.min(1, CAMERA_SIDE / Math.max(video.videoWidth, video.videoHeight));
      [canvas.width, canvas.height] = [video.videoWidth * scale, video.videoHeight * scale];
      canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
      const frame = await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.92));
      if (frame && video.srcObject === stream) await ask(frame, describePhoto);
      await new Promise((done) => setTimeout(done, CAMERA_PAUSE_MS));
    }
  }

  photo.onerror = () => display(get("hint")); // The model reads formats that a browser cannot show.
  camera.onclick = () => (video.srcObject ? stopCamera() : watch());
  get("choose").onclick = () => get("file").click();
  get("file").onchange = (event) => take(event.target.files[0]);
  document.onpaste = (event) => take(event.clipboardData.files[0]);
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    event.preventDefault();
    get("drop").classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files[0]);
  };
}

get("address").textContent = new URL("predict", location).href;
if (get("row")) setUpRow(get("row"));
else setUpPhotos();
