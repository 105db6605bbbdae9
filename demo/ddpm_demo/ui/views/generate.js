// Generate: noise becomes pictures, step by step. It opens on an example.
import { plural } from "../dom.js";
import { Choice, Slider } from "../elements/fields.js";
import { Player } from "../elements/player.js";
import { View } from "./view.js";

// Each option's value is a part of the request. A distilled model has only its routes.
function samplerChoice({ steps: { fixed, usual }, curve }) {
  if (fixed.length) {
    const routes = fixed.map((steps) => [plural(steps, "step"), { steps }]);
    return new Choice("Sampler", routes, routes[fixed.indexOf(usual)][1]);
  }
  return new Choice("Sampler", [
    ["Best", { sampler: "best" }],
    ["DDIM", { sampler: "ddim" }],
    ["DDPM", { sampler: "ddpm" }],
    [`The paper's ${plural(curve.signal.length - 1, "step")}`, { sampler: "ddpm", steps: null }],
  ]);
}

export class Generate extends View {
  constructor(context) {
    const { model } = context;
    super(context, "Generate", new Player(model));
    this.sampler = samplerChoice(model);
    this.steps = new Slider("Steps", { max: model.steps.most, value: model.steps.usual });
    this.count = new Slider("Pictures", { max: model.count.most, value: model.count.usual });
    this.find(".settings").append(this.label, this.seed, this.sampler, this.steps, this.count);
    if (model.guidance !== null) {
      const range = { min: model.leastGuidance, max: 8, step: 0.05, value: model.guidance };
      this.guidance = new Slider("Guidance", range, "1 is plain; more is clearer and less varied.");
      this.find(".settings").append(this.guidance);
    }
    this.sampler.onchange = () => (this.steps.hidden = "steps" in this.sampler.value);
    this.sampler.onchange();
    this.start((run) => this.ask("example", {}, run));
  }

  request(run) {
    const { label, guidance, count, seed, steps, sampler } = this;
    const parameters = { label: label.value, guidance: guidance?.value, count: count.value, seed: seed.value };
    return this.ask("generate", { ...parameters, steps: steps.value, ...sampler.value }, run);
  }
}
customElements.define("ddpm-generate", Generate);
