// A film's page. Each frame holds only what differs from the one before it.

const load = (png) =>
  new Promise((resolve) => {
    const image = new Image();
    image.onload = () => resolve(image);
    image.src = `data:image/png;base64,${png}`;
  });

Promise.all(data.frames.map(load)).then((frames) => {
  const screen = Object.assign(byId("screen"), { width: frames[0].width, height: frames[0].height });
  let painted = -1;

  function showFrame() {
    if (position < painted) painted = -1; // going back starts again from the first
    while (painted < position) screen.getContext("2d").drawImage(frames[++painted], 0, 0);
  }

  startPlayer(showFrame, frames.length - 1, data.milliseconds);
  byId("play").click();
});
