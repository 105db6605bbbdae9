// From a run's steps to the messages of the player. A step that is not shown yields nothing to send.
import { dataUri, png, webpAnimation, zip } from "./files.js";

const MOST_FRAMES = 60;
const FRAMES_SHARE = 0.3;
const FREE_MS = 300;
const PLAY_MS = 4000;
const LAST_MS = 1500;
const SMALLEST_WIDTH = 384;

// The command for some of the plan's pictures, with every default spelled out.
function command({ classes }, { table, guidance, seeds, labels, named }, first, count) {
  const words = [table.command, "-n", count, "--seed", seeds[first]];
  if (guidance !== null) words.push("--guidance", guidance);
  if (labels.length && (named || count === 1)) words.push("--class", classes[labels[first]].quoted);
  return words.join(" ");
}

// Each picture is {width, height, channels, data}, with its bytes row by row.
async function pictures(screen, x, output) {
  const { data, dims: [count, height, width, channels] } = (await screen.run({ x }, [output]))[output];
  const size = data.length / count;
  return Array.from({ length: count }, (_, i) => ({
    width, height, channels, data: Uint8Array.from(data.subarray(i * size, (i + 1) * size)),
  }));
}

// As RGBA, with clear gaps.
function sheet(pictures) {
  const [{ width, height, channels }] = pictures;
  const columns = Math.ceil(Math.sqrt(pictures.length));
  const whole = new ImageData(columns * (width + 1) - 1, Math.ceil(pictures.length / columns) * (height + 1) - 1);
  for (const [i, { data }] of pictures.entries()) {
    const corner = Math.floor(i / columns) * (height + 1) * whole.width + (i % columns) * (width + 1);
    for (let pixel = 0; pixel < width * height; pixel++) {
      const [from, to] = [pixel * channels, 4 * (corner + Math.floor(pixel / width) * whole.width + (pixel % width))];
      for (let colour = 0; colour < 3; colour++) whole.data[to + colour] = data[from + (channels < 3 ? 0 : colour)];
      whole.data[to + 3] = channels % 2 ? 255 : data[from + channels - 1];
    }
  }
  return whole;
}

// x_t beside x̂_0 on white, enlarged if small.
async function animation(film) {
  const [{ width, height }] = film[0].sheets;
  const zoom = Math.ceil(SMALLEST_WIDTH / (2 * width + 6));
  const canvas = new OffscreenCanvas((2 * width + 6) * zoom, height * zoom);
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingEnabled: false });
  const stills = [];
  for (const [i, { sheets, number }] of film.entries()) {
    context.fillRect(0, 0, canvas.width, canvas.height);
    for (const [side, each] of sheets.entries()) {
      context.drawImage(await createImageBitmap(each), side * (width + 6) * zoom, 0, width * zoom, height * zoom);
    }
    const image = await canvas.convertToBlob({ type: "image/webp", quality: zoom > 1 ? 1 : 0.85 });
    if (image.type !== "image/webp") return null; // Safari cannot write it
    const share = (film[i + 1]?.number - number) / film.at(-1).number;
    stills.push({ image, milliseconds: share ? Math.min(800, PLAY_MS * share) : LAST_MS });
  }
  return webpAnimation(stills, canvas);
}

export async function* frames(model, engine, plan, steps) {
  const [total, film, began] = [plan.table.t.length, [], performance.now()];
  yield { start: { total, seed: plan.seeds[0], command: command(engine.plans, plan, 0, plan.seeds.length) } };
  let framing = 0;
  let shown;
  for await (const { number, t, x, x0 } of steps) {
    // A frame can cost more than a step, so frames get at most a share of the run's time.
    const now = performance.now();
    const due = !film.length || number >= film.at(-1).number + total / MOST_FRAMES;
    if (number < total && (!due || framing > Math.max(FREE_MS, FRAMES_SHARE * (now - began)))) {
      yield;
      continue;
    }
    shown = await (t ? pictures(engine.sketch, x, "noisy") : pictures(engine.screen, x, "finished"));
    const sheets = [shown, t ? await pictures(engine.sketch, x0, "finished") : shown].map(sheet);
    const files = await Promise.all(sheets.map(({ width, height, data }) => png({ width, height, channels: 4, data })));
    film.push({ number, sheets });
    framing += performance.now() - now;
    yield { frame: { step: number, t, x: dataUri(files[0]), x0: dataUri(files[1]) } };
  }

  const seconds = ((performance.now() - began) / 1000).toFixed(2);
  const files = {};
  for (const [row, picture] of shown.entries()) {
    const record = { ...engine.plans.record, seed: plan.seeds[row], command: command(engine.plans, plan, row, 1) };
    files[`${String(row).padStart(7, "0")}.png`] = await png(picture, record);
  }
  yield {
    about: `${seconds} s, ${plan.table.sampler} sampler on this device, with ${engine.device}`,
    downloads: { "pictures.zip": dataUri(await zip(files)) },
  };
  const moving = await animation(film);
  if (moving) yield { downloads: { "animation.webp": dataUri(moving) } };
}
