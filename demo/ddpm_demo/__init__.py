"""The Gradio demo, and publishing it on Hugging Face."""
