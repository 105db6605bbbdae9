// Downloading ONNX Runtime and a model, and opening them on the first device that answers correctly.
import { planOf, steps } from "./sampling.js";

const DEVICES = { webgpu: "WebGPU", wasm: "WebAssembly" };
const TOLERANCE = 1e-2;

let runtime;
let opened;

// `report(text)` is told how the download goes. Only the last model stays in memory.
export async function openModel(model, where, report) {
  if (opened?.name === model.name) return opened;
  await release(opened);
  opened = null;
  const devices = runtime?.devices ?? (await devicesFor(where.device));
  const files = [...model.files, ...(runtime ? [] : where.runtime[devices[0]])];
  const [plans, step, screen, sketch, ...program] = await downloadAll(files, where.site, report);
  report("Starting");
  runtime ??= { devices, ort: await start(...program) };
  const engine = { name: model.name, ort: runtime.ort, plans: JSON.parse(await plans.text()) };
  let failure;
  for (const device of devices) {
    try {
      const options = { executionProviders: [device], logSeverityLevel: 3 };
      for (const [name, file] of Object.entries({ step, screen, sketch })) {
        engine[name] = await runtime.ort.InferenceSession.create(await file.arrayBuffer(), options);
      }
      await verify(model, engine);
      return (opened = { ...engine, device: DEVICES[device] + (failure ? `, since ${failure}` : "") });
    } catch (error) {
      failure = `${DEVICES[device]} cannot run this model: ${error.message ?? error}`;
      await release(engine);
    }
  }
  throw new Error(failure);
}

async function release(engine) {
  for (const name of ["step", "screen", "sketch"]) {
    await engine?.[name]?.release();
    delete engine?.[name];
  }
}

async function devicesFor(asked) {
  if (!globalThis.WebAssembly) throw new Error("this browser has WebAssembly turned off");
  if (asked === "wasm") return ["wasm"];
  if (asked !== "auto" && asked !== "webgpu") throw new Error(`device must be auto, webgpu or wasm, not ${asked}`);
  const adapter = await navigator.gpu?.requestAdapter().catch(() => null);
  if (asked === "webgpu" && !adapter) throw new Error("this browser offers no WebGPU");
  if (asked === "webgpu") return ["webgpu"];
  // An adapter in software is slower than WebAssembly.
  return adapter && !adapter.info?.isFallbackAdapter ? ["webgpu", "wasm"] : ["wasm"];
}

// From memory, the script runs whichever site it came from and whatever type its server gave it.
async function start(script, binary) {
  const ort = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  ort.env.wasm.wasmBinary = await binary.arrayBuffer();
  if (!crossOriginIsolated) ort.env.wasm.numThreads = 1;
  return ort;
}

// The first guess for seed 0 must be the one that Python made.
async function verify(model, engine) {
  const { value } = await steps(model, engine, planOf(model, engine.plans, { seed: 0, count: 1 })).next();
  const { probe } = engine.plans;
  const error = Math.hypot(...probe.map((expected, i) => value.x0.data[i] - expected)) / Math.hypot(...probe);
  if (!(error <= TOLERANCE)) throw new Error(`its answer to a test is off by ${error.toPrecision(2)}`);
}

async function downloadAll(files, site, report) {
  const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
  const total = megabytes(files.reduce((sum, { bytes }) => sum + bytes, 0));
  const others = new AbortController();
  let done = 0;
  let said;
  const count = (bytes) => {
    const text = `Downloading: ${megabytes((done += bytes))} of ${total} MB`;
    if (text !== said) report((said = text));
  };
  count(0);
  const downloads = files.map(({ url, integrity }) => download(new URL(url, site), integrity, count, others.signal));
  return Promise.all(downloads).finally(() => others.abort());
}

async function download(url, integrity, count, signal) {
  const name = `${url.pathname.split("/").pop()} from ${url.host}`;
  const lost = () => Promise.reject(new Error(`${name} could not be downloaded; check the connection and try again`));
  const response = await fetch(url, { signal }).catch(lost);
  if (!response.ok) throw new Error(`${name} could not be downloaded (HTTP ${response.status})`);
  const parts = [];
  for (const reader = response.body.getReader(); ; ) {
    const { value } = await reader.read().catch(lost);
    if (!value) break;
    parts.push(value);
    count(value.length);
  }
  // Checked afterwards, since a checked fetch shows no progress.
  const file = new Blob(parts);
  const copy = URL.createObjectURL(file);
  const intact = await fetch(copy, { integrity }).catch(() => false);
  URL.revokeObjectURL(copy);
  if (!intact) throw new Error(`${name} is not the file that this page was made with`);
  return file;
}
