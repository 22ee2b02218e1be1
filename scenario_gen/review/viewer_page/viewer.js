// Renders a panorama or an MPI from a camera that rotates and translates. Vectors are in the ego frame: forward, left, up.
"use strict";

const MAX_TRANSLATION_M = 0.3; // The nearest plane is 1 m away, and occluded content is only estimated.
const KEY_STEP_M = 0.02;
const DIRECTION_BY_KEY = { a: [-1, 0, 0], d: [1, 0, 0], e: [0, -1, 0], q: [0, 1, 0], s: [0, 0, -1], w: [0, 0, 1] };
const VERTEX_SHADER = `#version 300 es
in vec2 position;
out vec2 ndc;
void main() {
  ndc = position;
  gl_Position = vec4(position, 0, 1);
}`;
// Composites the planes front to back along each ray. The six faces of a cubemap plane form a cube around the origin.
const FRAGMENT_SHADER = `#version 300 es
precision highp float;
precision highp sampler2DArray;
in vec2 ndc;
out vec4 fragmentColor;
uniform sampler2D panorama, labels, invented;
uniform sampler2DArray planes;
uniform mat3 cameraAxes, pinholeAxes, faceAxes[6];
uniform vec4 pinholeIntrinsics;
uniform vec3 cameraPosition;
uniform vec2 tanHalfFov, inverseDepthRange;
uniform bool showPlanes, showLabels, showInvented, isPinhole;

vec4 sampleEquirectangular(sampler2D image, vec3 ray) {
  vec2 uv = vec2(0.5 - atan(ray.y, ray.x) / 6.2831853, 0.5 - atan(ray.z, length(ray.xy)) / 3.1415927);
  return textureLod(image, uv, 0.0);
}

vec4 samplePlane(vec3 ray, float depth, int planeIndex, out vec3 hitPoint) {
  vec2 uv;
  if (isPinhole) {
    hitPoint = cameraPosition + ray * (depth - dot(cameraPosition, pinholeAxes[2])) / dot(ray, pinholeAxes[2]);
    uv = (hitPoint * pinholeAxes).xy / depth * pinholeIntrinsics.xy + pinholeIntrinsics.zw;
    if (dot(ray, pinholeAxes[2]) <= 0.0 || uv != clamp(uv, 0.0, 1.0)) return vec4(0);
  } else {
    vec3 exitDistances = (depth - cameraPosition * sign(ray)) / max(abs(ray), 1e-6);
    hitPoint = cameraPosition + ray * min(exitDistances.x, min(exitDistances.y, exitDistances.z));
    int face = 0;
    for (int i = 1; i < 6; i++) {
      if (dot(hitPoint, faceAxes[i][2]) > dot(hitPoint, faceAxes[face][2])) face = i;
    }
    float halfTexel = 1.5 / float(textureSize(planes, 0).x);
    vec2 faceUv = clamp((hitPoint * faceAxes[face]).xy / depth * 0.5 + 0.5, halfTexel, 1.0 - halfTexel);
    uv = (faceUv + vec2(face % 3, face / 3)) / vec2(3, 2);
  }
  return textureLod(planes, vec3(uv, planeIndex), 0.0);
}

void main() {
  vec3 ray = normalize(cameraAxes * vec3(ndc * tanHalfFov * vec2(1, -1), 1));
  vec3 color = sampleEquirectangular(panorama, ray).rgb;
  vec3 surfaceDirection = ray; // from the panorama's center to the visible surface, for the overlays
  if (showPlanes) {
    int planeCount = textureSize(planes, 0).z;
    vec3 colorSum = vec3(0);
    vec3 directionSum = vec3(0);
    float transmittance = 1.0;
    for (int planeIndex = planeCount - 1; planeIndex >= 0 && transmittance > 0.002; planeIndex--) {
      float depth = 1.0 / mix(inverseDepthRange.x, inverseDepthRange.y, float(planeIndex) / float(planeCount - 1));
      vec3 hitPoint;
      vec4 texel = samplePlane(ray, depth, planeIndex, hitPoint);
      colorSum += transmittance * texel.rgb;
      if (texel.a > 0.0) directionSum += transmittance * texel.a * normalize(hitPoint);
      transmittance *= 1.0 - texel.a;
    }
    color = colorSum + transmittance * color;
    surfaceDirection = directionSum + transmittance * ray;
  }
  vec4 label = sampleEquirectangular(labels, surfaceDirection);
  if (showLabels) color = label.rgb + (1.0 - label.a) * color;
  float stripe = step(0.5, fract((gl_FragCoord.x + gl_FragCoord.y) / 14.0));
  float highlight = sampleEquirectangular(invented, surfaceDirection).r * (0.25 + 0.2 * stripe);
  if (showInvented) color = mix(color, vec3(1, 0, 1), highlight);
  fragmentColor = vec4(color, 1);
}`;

const getElement = (id) => document.getElementById(id);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

const canvas = document.querySelector("canvas");
const gl = canvas.getContext("webgl2");
if (!gl) getElement("title").textContent = "This browser does not support WebGL 2.";
const programInfo = twgl.createProgramInfo(gl, [VERTEX_SHADER, FRAGMENT_SHADER]);
const fullScreenTriangle = twgl.createBufferInfoFromArrays(gl, {
  position: { numComponents: 2, data: [-1, -1, 3, -1, -1, 3] },
});

let requestedIndex = 0;
let sample;
let textures = {};
let camera;
let isRenderPending = false;
let lastPointerEvent;

function resetCamera() {
  const forward = sample.pinhole ? sample.pinhole.axes.slice(6) : [1, 0, 0];
  camera = {
    yaw: Math.atan2(forward[1], forward[0]),
    pitch: -Math.asin(forward[2]),
    position: [0, 0, 0],
    tanHalfFov: sample.pinhole ? 0.5 / sample.pinhole.intrinsics[0] : 1,
  };
}

// Returns the camera's right, down and forward axes.
function getCameraAxes() {
  const [cosYaw, sinYaw] = [Math.cos(camera.yaw), Math.sin(camera.yaw)];
  const [cosPitch, sinPitch] = [Math.cos(camera.pitch), Math.sin(camera.pitch)];
  return [
    [sinYaw, -cosYaw, 0],
    [-sinPitch * cosYaw, -sinPitch * sinYaw, -cosPitch],
    [cosPitch * cosYaw, cosPitch * sinYaw, -sinPitch],
  ];
}

// `offsetM` is along the camera's axes.
function translateCamera(offsetM) {
  if (!sample.planes) return;
  getElement("planes").checked = true;
  const axes = getCameraAxes();
  const position = camera.position.map((value, i) => value + dot(offsetM, axes.map((axis) => axis[i])));
  const scale = Math.min(MAX_TRANSLATION_M / Math.hypot(...position), 1);
  camera.position = position.map((value) => value * scale);
}

function isLayerVisible(id) {
  const isOnlyContent = id === "planes" && !sample.panorama;
  return Boolean(sample[id]) && (getElement(id).checked || isOnlyContent);
}

function renderFrame() {
  isRenderPending = false;
  twgl.resizeCanvasToDisplaySize(canvas, Math.min(devicePixelRatio, 2));
  gl.viewport(0, 0, canvas.width, canvas.height);
  const cameraAxes = getCameraAxes();
  const cameraPosition = isLayerVisible("planes") ? camera.position : [0, 0, 0];
  const tanHalfFov = [camera.tanHalfFov, (camera.tanHalfFov * canvas.height) / canvas.width];
  gl.useProgram(programInfo.program);
  twgl.setBuffersAndAttributes(gl, programInfo, fullScreenTriangle);
  twgl.setUniforms(programInfo, {
    ...textures,
    cameraPosition,
    tanHalfFov,
    cameraAxes: cameraAxes.flat(),
    faceAxes: INDEX.faceAxes.flat(),
    inverseDepthRange: [1 / INDEX.farM, 1 / INDEX.nearM],
    isPinhole: Boolean(sample.pinhole),
    showPlanes: isLayerVisible("planes"),
    showLabels: isLayerVisible("labels"),
    showInvented: isLayerVisible("invented"),
  });
  if (sample.pinhole) {
    twgl.setUniforms(programInfo, { pinholeAxes: sample.pinhole.axes, pinholeIntrinsics: sample.pinhole.intrinsics });
  }
  twgl.drawBufferInfo(gl, fullScreenTriangle);
  positionCaptions(cameraPosition, cameraAxes, tanHalfFov);
}

function positionCaptions(cameraPosition, [right, down, forward], tanHalfFov) {
  sample.captions.forEach(({ positionM, isNamedActor }, index) => {
    const offset = positionM.map((value, i) => value - cameraPosition[i]);
    const depth = dot(offset, forward);
    const isProminent = isNamedActor || depth * camera.tanHalfFov < 12;
    const { style } = getElement("captions").children[index];
    style.display = isLayerVisible("labels") && depth > 0.1 && isProminent ? "" : "none";
    style.left = `${50 + (50 * dot(offset, right)) / depth / tanHalfFov[0]}%`;
    style.top = `${50 + (50 * dot(offset, down)) / depth / tanHalfFov[1]}%`;
  });
}

function requestRender() {
  if (!sample || isRenderPending) return;
  isRenderPending = true;
  requestAnimationFrame(renderFrame);
}

function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

function loadImage(url) {
  return new Promise((resolve) => createElement("img", { onload: (event) => resolve(event.target), src: url }));
}

const TEXTURE_OPTIONS = { minMag: gl.LINEAR, wrap: gl.CLAMP_TO_EDGE, auto: false };

async function loadEquirectangularTexture(url) {
  if (!url) return twgl.createTexture(gl, { src: [0, 0, 0, 0] });
  return twgl.createTexture(gl, { ...TEXTURE_OPTIONS, wrapS: gl.REPEAT, src: await loadImage(url), premultiplyAlpha: 1 });
}

async function loadTextureArray(urls) {
  const images = await Promise.all(urls.map(loadImage));
  const { width, height } = images[0] ?? { width: 1, height: 1 };
  const target = gl.TEXTURE_2D_ARRAY;
  const texture = twgl.createTexture(gl, { ...TEXTURE_OPTIONS, target, width, height, depth: images.length || 1 });
  gl.pixelStorei(gl.UNPACK_PREMULTIPLY_ALPHA_WEBGL, true);
  images.forEach((image, index) => {
    gl.texSubImage3D(target, 0, 0, 0, index, width, height, 1, gl.RGBA, gl.UNSIGNED_BYTE, image);
  });
  gl.pixelStorei(gl.UNPACK_PREMULTIPLY_ALPHA_WEBGL, false);
  return texture;
}

function deleteTextures(texturesByName) {
  Object.values(texturesByName).forEach((texture) => gl.deleteTexture(texture));
}

// Called by each sample's script.
async function showSample(index, newSample) {
  const newTextures = { planes: await loadTextureArray(newSample.planes ?? []) };
  for (const id of ["panorama", "labels", "invented"]) newTextures[id] = await loadEquirectangularTexture(newSample[id]);
  if (index !== requestedIndex) {
    deleteTextures(newTextures);
    return;
  }
  deleteTextures(textures);
  const keepsCamera = sample && !sample.pinhole && !newSample.pinhole;
  sample = newSample;
  textures = newTextures;
  if (!keepsCamera) resetCamera();
  for (const id of ["planes", "labels", "invented"]) getElement(id).disabled = !sample[id];
  Object.assign(getElement("title"), { textContent: sample.title, title: sample.title });
  getElement("captions").replaceChildren(...sample.captions.map(({ text }) => createElement("span", { textContent: text })));
  getElement("counter").textContent = `${index + 1} / ${INDEX.sampleCount}`;
  requestRender();
}

function requestSample(indexOffset) {
  requestedIndex = (requestedIndex + indexOffset + INDEX.sampleCount) % INDEX.sampleCount;
  const script = createElement("script", { src: `samples/${requestedIndex}.js`, onload: () => script.remove() });
  document.head.append(script);
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  lastPointerEvent = event;
};
canvas.onpointerup = canvas.onpointercancel = () => {
  lastPointerEvent = undefined;
};
canvas.onpointermove = (event) => {
  if (!lastPointerEvent || !sample) return;
  const deltaX = (2 * (event.clientX - lastPointerEvent.clientX)) / canvas.clientWidth;
  const deltaY = (2 * (event.clientY - lastPointerEvent.clientY)) / canvas.clientWidth;
  lastPointerEvent = event;
  // In both modes, the image follows the pointer.
  if (event.shiftKey || event.buttons > 1) {
    translateCamera([-deltaX * MAX_TRANSLATION_M, -deltaY * MAX_TRANSLATION_M, 0]);
  } else {
    camera.yaw += deltaX * camera.tanHalfFov;
    camera.pitch = clamp(camera.pitch - deltaY * camera.tanHalfFov, -Math.PI / 2, Math.PI / 2);
  }
  requestRender();
};
canvas.oncontextmenu = (event) => event.preventDefault();
canvas.onwheel = (event) => {
  event.preventDefault();
  if (!sample) return;
  camera.tanHalfFov = clamp(camera.tanHalfFov * 1.001 ** event.deltaY, 0.15, 2);
  requestRender();
};
window.onkeydown = ({ key, ctrlKey, metaKey }) => {
  if (!sample || ctrlKey || metaKey) return;
  const direction = DIRECTION_BY_KEY[key.toLowerCase()];
  if (direction) translateCamera(direction.map((component) => KEY_STEP_M * component));
  if (key.toLowerCase() === "r") resetCamera();
  if (key === "ArrowLeft") requestSample(-1);
  if (key === "ArrowRight") requestSample(1);
  requestRender();
};
window.onresize = window.onchange = requestRender;
getElement("previous").onclick = () => requestSample(-1);
getElement("next").onclick = () => requestSample(1);
requestSample(0);
