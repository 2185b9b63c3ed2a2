// The painting in progress. Every change is stored in the browser at once.

import { loadDraft, saveDraft } from "../../lib/drafts.js";

const DRAFT_KEY = "teach/painting";

export class PaintingDraft {
  /** Each has `path`, `strokes`, `undoneStrokes`, and the fields of its description from the API. */
  images = [];
  selectedPath = null;

  constructor() {
    Object.assign(this, loadDraft(DRAFT_KEY, {}));
  }

  get selectedImage() {
    return this.images.find((image) => image.path === this.selectedPath) ?? null;
  }

  save() {
    saveDraft(DRAFT_KEY, { images: this.images, selectedPath: this.selectedPath });
  }

  /** An image that is already in the painting keeps its strokes. */
  addImage(path, description) {
    if (!this.images.some((image) => image.path === path)) {
      this.images.push({ path, ...description, strokes: [], undoneStrokes: [] });
    }
    this.selectedPath = path;
  }

  removeSelectedImage() {
    this.images = this.images.filter((image) => image.path !== this.selectedPath);
    this.selectedPath = this.images.at(-1)?.path ?? null;
  }

  addStroke(stroke) {
    this.selectedImage.strokes.push(stroke);
    this.selectedImage.undoneStrokes = [];
  }

  undoStroke() {
    const image = this.selectedImage;
    if (image?.strokes.length) image.undoneStrokes.push(image.strokes.pop());
  }

  redoStroke() {
    const image = this.selectedImage;
    if (image?.undoneStrokes.length) image.strokes.push(image.undoneStrokes.pop());
  }

  /** Returns the API's painting, and the index in it of the selected image. */
  buildRequest(settings) {
    const images = this.images.filter((image) => image.strokes.length || image.path === this.selectedPath);
    return {
      painting: { ...settings, images: images.map(({ path, gsd_m, strokes }) => ({ path, gsd_m, strokes })) },
      image_index: images.indexOf(this.selectedImage),
    };
  }
}
