#version 450
/* The build compiles this to learn whether its compiler knows cooperative matrices. */
#extension GL_KHR_cooperative_matrix : require

void main() {}
